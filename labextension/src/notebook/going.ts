/** Takes the user to where an incident is now. */

import { Notification } from '@jupyterlab/apputils';
import type { IDocumentWidget } from '@jupyterlab/docregistry';
import type { NotebookPanel } from '@jupyterlab/notebook';

import type { Context } from '../context';
import { printable } from '../format';
import { cellIn } from '../model/places';
import { statusOf } from '../server/api';
import type { Incident } from '../server/model';
import { revealCell, widgetOf } from './cells';

const BRIEFLY = { autoClose: 5000 };

/** A console's cells have no lasting identity, so only a notebook has a cell to go to. */
export function canGoToCell(incident: Incident, { places }: Context): boolean {
  const { cell, path } = places.of(incident);
  return (
    !!path?.endsWith('.ipynb') && !!(incident.cell?.id ?? incident.cell?.source) && cell !== 'gone'
  );
}

export function canOpenNotebook(incident: Incident, { places }: Context): boolean {
  return !!places.of(incident).path?.endsWith('.ipynb') && !incident.notebook_deleted;
}

/** Brings the incident's notebook to the front. Null if this page cannot show it. */
export async function openNotebook(
  incident: Incident,
  context: Context
): Promise<NotebookPanel | null> {
  const { app, places } = context;
  const { document, path } = places.of(incident);
  if (!document && path !== null && !(await open(path, context))) {
    return null;
  }
  const panel = places.of(incident).document?.notebook;
  if (!panel) {
    return null; // Notebook 7 has opened it in a new tab.
  }
  app.shell.activateById(panel.id);
  await Promise.all([panel.context.ready, panel.revealed]);
  return panel;
}

export async function goToCell(incident: Incident, context: Context): Promise<void> {
  const { feed, places } = context;
  const panel = await openNotebook(incident, context);
  if (!panel) {
    return;
  }
  await feed.loadWholeCell(incident);
  const place = cellIn(places.of(incident));
  const cell = place && widgetOf(panel, place.model);
  if (cell) {
    await revealCell(panel, cell, place.line);
  } else {
    sayCellIsGone(context);
  }
}

export function sayCellIsGone({ trans }: Context): void {
  Notification.info(trans.__('That cell cannot be found in the notebook any more.'), BRIEFLY);
}

/** Whether its document is open, and still has the kernel that could not start, or none. */
export function needsAnotherKernel(incident: Incident, { places }: Context): boolean {
  const { document } = places.of(incident);
  const kernel = document?.session.session?.kernel;
  return (
    incident.phase === 'startup' && !!document && (!kernel || kernel.id === incident.kernel.id)
  );
}

export function chooseKernel(incident: Incident, { app, places }: Context): void {
  const { document } = places.of(incident);
  const panel = document?.notebook ?? document?.console;
  if (panel) {
    app.shell.activateById(panel.id);
    const command = document?.notebook ? 'notebook:change-kernel' : 'console:change-kernel';
    // The command takes the widget in front, which changes with the next frame.
    requestAnimationFrame(() => requestAnimationFrame(() => void app.commands.execute(command)));
  }
}

async function open(path: string, { app, trans }: Context): Promise<boolean> {
  try {
    await app.serviceManager.contents.get(path, { content: false });
  } catch (error) {
    if (statusOf(error) !== 404) {
      throw error;
    }
    Notification.info(trans.__('%1 has been moved or deleted.', printable(path)), BRIEFLY);
    return false;
  }
  // The trackers hear of a new widget only some time after it is returned.
  const widget = (await app.commands.execute('docmanager:open', { path })) as
    IDocumentWidget | undefined;
  await widget?.context.ready;
  return true;
}
