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
export function canGoToCell(incident: Incident, context: Context): boolean {
  const hasCell = !!(incident.cell?.id ?? incident.cell?.source);
  return (
    canOpenNotebook(incident, context) && hasCell && context.places.of(incident).cell !== 'gone'
  );
}

export function canOpenNotebook(incident: Incident, { places }: Context): boolean {
  const isNotebook =
    !!places.of(incident).path?.endsWith('.ipynb') && !places.isOfConsole(incident);
  return isNotebook && !incident.notebook_deleted;
}

/** Null unless the incident is of a console that is open. */
export function goingToConsole(incident: Incident, { app, places }: Context): (() => void) | null {
  const console = places.of(incident).document?.console;
  return console ? () => app.shell.activateById(console.id) : null;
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
  const { feed, otherTabs, places, trans } = context;
  const { document, path } = places.of(incident);
  if (places.singleDocument && !document && (await otherTabs.show(incident.id))) {
    // A page cannot bring another tab to the front.
    const words = trans.__('The tab of %1 now shows that cell.', printable(path ?? ''));
    return void Notification.info(words, BRIEFLY);
  }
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

/** Another tab has asked for this. False if the incident's notebook is not in this one. */
export function goToCellIfHere(id: string, context: Context): boolean {
  const incident = context.feed.find(id);
  const isHere = !!incident && !!context.places.of(incident).document?.notebook;
  if (isHere) {
    goToCell(incident, context).catch(console.warn);
  }
  return isHere;
}

export function sayCellIsGone({ trans }: Context): void {
  Notification.info(trans.__('That cell cannot be found in the notebook any more.'), BRIEFLY);
}

/** Whether the document of a kernel that could not start has one that works by now. */
export function hasStartedSince(incident: Incident, { places }: Context): boolean {
  return incident.phase === 'startup' && !!places.of(incident).document?.hasWorkingKernel;
}

/** Whether its document is open, and still has the kernel that could not start, or none. */
export function needsAnotherKernel(incident: Incident, { places }: Context): boolean {
  const { document } = places.of(incident);
  const kernel = document?.session.session?.kernel;
  const isStuck = !!document && !document.hasWorkingKernel;
  return incident.phase === 'startup' && isStuck && (!kernel || kernel.id === incident.kernel.id);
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
