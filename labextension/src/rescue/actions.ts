/** Restores variables, with a notification that shows the progress and then the outcome. */

import { Dialog, type ISessionContext, Notification } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import type { Context } from '../context';
import { printable, shorten } from '../format';
import { LONGEST_MESSAGE, Toast } from '../notices/toast';
import type { Incident, Restored } from '../server/model';
import { cellEntries, cellsHeading, drawCellEntries, type Origin, originOf } from './missing';
import { outcomeWords, progressWords, skippedLine } from './offers';

const READING_MS = 10_000;
const MOST_LISTED = 200;

export async function restore(incident: Incident, context: Context): Promise<void> {
  const { feed } = context;
  await withProgress(originOf(incident), () => feed.api.restore(incident.id), context);
  feed.markSeen([incident]);
}

/** From a copy that a restart has left. */
export function restoreKernel(kernelId: string, context: Context): Promise<void> {
  const work = () => context.feed.api.restoreKernel(kernelId);
  return withProgress({ kernelId, incident: null }, work, context);
}

/** JupyterLab does the restart itself, so that its cells and its debugger know of it. */
export async function restartAndKeep(session: ISessionContext, context: Context): Promise<void> {
  const { api } = context.feed;
  const id = session.session?.kernel?.id;
  if (id) {
    const work = async () => {
      await api.copyKernel(id);
      await session.restartKernel();
      return api.restoreKernel(id);
    };
    await withProgress({ kernelId: id, incident: null }, work, context);
  }
}

async function withProgress(
  origin: Origin,
  work: () => Promise<Restored>,
  context: Context
): Promise<void> {
  const { restores } = context;
  const { kernelId } = origin;
  if (restores.isUnderWay(kernelId)) {
    return;
  }
  const toast = new Toast(progressWords(kernelId, context), 'in-progress', []);
  const update = () =>
    restores.isUnderWay(kernelId) && void toast.update(progressWords(kernelId, context), []);
  restores.changed.connect(update);
  try {
    announce(await restores.follow(kernelId, work), origin, context);
  } finally {
    restores.changed.disconnect(update);
    toast.dismiss();
  }
}

function announce(outcome: Restored, origin: Origin, context: Context): void {
  const { trans } = context;
  const { note, restored, skipped } = outcome;
  const words = outcomeWords(restored.length, restored.length + skipped.length, note, context);
  if (skipped.length === 0 && words.length <= LONGEST_MESSAGE) {
    Notification.success(words, { autoClose: READING_MS });
    return;
  }
  const showDetails = (event: MouseEvent) => {
    event.preventDefault(); // It stays, as the way back to the list of cells.
    void showOutcome(words, outcome, origin, context);
  };
  new Toast(shorten(words, LONGEST_MESSAGE), 'warning', [
    { label: trans.__('Details'), callback: showDetails }
  ]);
}

function showOutcome(words: string, outcome: Restored, origin: Origin, context: Context) {
  const { trans } = context;
  const { cells = [], restored, skipped } = outcome;
  const body = new Widget();
  const title = trans.__('Restored variables');
  body.addClass('jp-KernelDoctor-outcome');
  const add = (parent: HTMLElement, tag: string, textContent = '') =>
    parent.appendChild(Object.assign(document.createElement(tag), { textContent }));
  add(body.node, 'p', words);
  const list = add(body.node, 'ul');
  skipped.slice(0, MOST_LISTED).forEach(each => add(list, 'li', skippedLine(each)));
  const dialog = new Dialog({ title, body, buttons: [Dialog.okButton()] });
  let chosen: (() => void) | undefined;
  const choose = (go: () => void) => () => {
    chosen = go;
    dialog.resolve();
  };
  if (cells.length > 0) {
    const entries = cellEntries(cells, origin, context);
    add(body.node, 'p', cellsHeading(context));
    body.node.append(
      drawCellEntries(entries.map(each => ({ ...each, go: each.go && choose(each.go) })))
    );
  }
  const names = printable(restored.slice(0, MOST_LISTED).join(', '));
  add(body.node, 'p', names && trans.__('Restored: %1', names));
  // A closing dialog hands the focus back, so the cell is gone to afterwards.
  return dialog.launch().then(() => chosen?.());
}
