/** Restores variables, with a notification that shows the progress and then the outcome. */

import { Dialog, type ISessionContext, Notification, showDialog } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import type { Context } from '../context';
import { printable, shorten } from '../format';
import { inTodaysWords } from '../model/naming';
import { LONGEST_MESSAGE, Toast } from '../notices/toast';
import type { Incident, Restored } from '../server/model';
import { cellEntries, cellsHeading, drawCellEntries, type Origin, originOf } from './missing';
import { differencesIn, heldBackOffer, heldIn, outcomeWords, progressWords } from './offers';

const READING_MS = 10_000;
const MOST_LISTED = 200;
const MOST_DIFFERENCES = 10_000;

export async function restore(incident: Incident, context: Context, names?: string[]) {
  const { feed } = context;
  await withProgress(originOf(incident), () => feed.api.restore(incident.id, names), context);
  feed.markSeen([incident]);
}

export async function restoreHeldBack(incident: Incident, context: Context): Promise<void> {
  const { feed, trans } = context;
  const skipped = heldIn(await feed.api.incident(incident.id));
  const [names, lines] = [skipped.map(({ name }) => name), differencesIn({ skipped })];
  const words = trans.__('The saved values will replace any that these names have now.');
  const title = trans.__('Restore the variables that were held back?');
  if (names.length > 0 && (await confirm(title, words, lines, trans.__('Restore')))) {
    await restore(incident, context, names);
  }
}

/** From a save that a restart has left. */
export function restoreKernel(kernelId: string, context: Context): Promise<void> {
  const work = () => context.feed.api.restoreKernel(kernelId);
  return withProgress({ kernelId, incident: null }, work, context);
}

/** JupyterLab does the restart itself, so that its cells and its debugger know of it. */
export async function restartAndKeep(session: ISessionContext, context: Context): Promise<void> {
  const { feed, trans } = context;
  const { api } = feed;
  const id = session.session?.kernel?.id;
  if (id) {
    const work = async () => {
      const { lost, reset } = await api.saveKernel(id);
      const title = trans.__('Restart and lose these?');
      const words = trans.__('Your other variables will come back, but these cannot be saved.');
      const lines = differencesIn({ skipped: lost, reset });
      if (lines.length > 0 && !(await confirm(title, words, lines, trans.__('Restart')))) {
        await api.discardCopy(id);
        return null;
      }
      await session.restartKernel();
      return api.restoreKernel(id);
    };
    await withProgress({ kernelId: id, incident: null }, work, context);
  }
}

async function withProgress(
  origin: Origin,
  work: () => Promise<Restored | null>,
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
    const outcome = await restores.follow(kernelId, origin.incident?.id ?? null, work);
    if (outcome) {
      announce(outcome, origin, context);
    }
  } finally {
    restores.changed.disconnect(update);
    toast.dismiss();
  }
}

function announce(outcome: Restored, origin: Origin, context: Context): void {
  const { trans } = context;
  const { count, note, reset, restored_count, skipped } = outcome;
  const words = named(outcomeWords(restored_count, count, note, context), origin, context);
  if (skipped.length + reset.length === 0 && words.length <= LONGEST_MESSAGE) {
    const id = Notification.success(words, { autoClose: READING_MS });
    return whenKernelEnds(origin, () => Notification.dismiss(id), context);
  }
  const showDetails = (event: MouseEvent) => {
    event.preventDefault(); // It stays, as the way back to the list of cells.
    void showOutcome(words, outcome, origin, context);
  };
  const actions: Notification.IAction[] = [
    {
      label: trans.__('Details'),
      caption: trans.__('What happened, and what to do'),
      callback: showDetails
    }
  ];
  if (origin.incident && skipped.some(({ held }) => held)) {
    const { label, run } = heldBackOffer(origin.incident, context);
    actions.push({ label, callback: run });
  }
  const differs = reset.length > 0 && trans.__('Not everything else is as it was: see Details.');
  const message = differs ? outcomeWords(restored_count, count, differs, context) : words;
  const toast = new Toast(shorten(message, LONGEST_MESSAGE), 'warning', actions);
  whenKernelEnds(origin, () => toast.dismiss(), context);
}

/** The page sees a restart of its own, and the server tells of any other. */
function whenKernelEnds(origin: Origin, then: () => void, context: Context): void {
  const { documents, feed, places } = context;
  const { incident, kernelId } = origin;
  const into = (incident && places.of(incident).document?.session.session?.kernel?.id) ?? kernelId;
  const hasLife = () => !!(incident && feed.find(incident.id)?.rescue?.restored_into);
  let hadLife = hasLife();
  const end = () => {
    documents.kernelEnded.disconnect(onKernelEnded);
    feed.changed.disconnect(onChanged);
    then();
  };
  const onKernelEnded = (_: unknown, id: string) => id === into && end();
  const isOver = () => (hadLife && !hasLife()) || feed.availability === 'unreachable';
  const onChanged = () => (isOver() ? end() : (hadLife ||= hasLife()));
  documents.kernelEnded.connect(onKernelEnded);
  feed.changed.connect(onChanged);
}

function named(text: string, { incident }: Origin, context: Context): string {
  return incident ? inTodaysWords(text, incident, context) : text;
}

function showOutcome(words: string, outcome: Restored, origin: Origin, context: Context) {
  const { trans } = context;
  const { cells, restored } = outcome;
  const body = listing(
    words,
    differencesIn(outcome).map(line => named(line, origin, context))
  );
  const title = trans.__('Restored variables');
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
  const names = printable(
    restored.slice(0, MOST_LISTED).join(', ') + (restored.length > MOST_LISTED ? ', …' : '')
  );
  add(body.node, 'p', names && trans.__('Restored: %1', names));
  // A closing dialog hands the focus back, so the cell is gone to afterwards.
  return dialog.launch().then(() => chosen?.());
}

async function confirm(title: string, words: string, lines: string[], label: string) {
  const buttons = [Dialog.cancelButton(), Dialog.warnButton({ label })];
  const body = listing(words, lines);
  return (await showDialog({ title, body, buttons, defaultButton: 0 })).button.accept;
}

function listing(words: string, lines: string[]): Widget {
  const body = new Widget();
  body.addClass('jp-KernelDoctor-outcome');
  add(body.node, 'p', words);
  const list = add(body.node, 'ul');
  lines.slice(0, MOST_DIFFERENCES).forEach(line => add(list, 'li', printable(line)));
  if (lines.length > MOST_DIFFERENCES) {
    add(list, 'li', '…');
  }
  return body;
}

function add(parent: HTMLElement, tag: string, textContent = ''): HTMLElement {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent }));
}
