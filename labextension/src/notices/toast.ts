import { Notification } from '@jupyterlab/apputils';

import type { Context } from '../context';
import { shorten, shortenPath } from '../format';
import { CommandIDs } from '../ids';
import { documentName, summaryOf } from '../model/naming';
import type { Incident } from '../server/model';

const DRAW_PATIENCE_MS = 5000;
const DRAW_CHECK_MS = 100;
const SETTLING_MS = 400;
const MOST_TRIES = 10;
/** JupyterLab cuts off the rest. */
export const LONGEST_MESSAGE = 140;
const LONGEST_NAME = 40;

const openIds = new Set<string>();

export function isOurToast({ id }: Element): boolean {
  return openIds.has(id);
}

/** A notification that stays until it is dealt with: the user may be away for hours. */
export class Toast {
  private id: string;
  private shown: string;
  private changedAt = performance.now();
  private isDismissed = false;

  constructor(
    private message: string,
    type: 'error' | 'warning' | 'in-progress',
    private actions: Notification.IAction[]
  ) {
    this.id = Notification.emit(message, type, { autoClose: false, actions });
    this.shown = this.words;
    openIds.forEach(id => Notification.manager.has(id) || openIds.delete(id));
    openIds.add(this.id);
  }

  get isClosed(): boolean {
    return !Notification.manager.has(this.id);
  }

  /** Never brings back a toast that the user has closed. */
  async update(message: string, actions: Notification.IAction[]): Promise<void> {
    [this.message, this.actions] = [message, actions];
    if (this.shown === this.words) {
      return;
    }
    const words = (this.shown = this.words);
    // JupyterLab loses an update that comes before it has drawn the toast, or just after.
    for (let waited = 0; !this.node && waited < DRAW_PATIENCE_MS; waited += DRAW_CHECK_MS) {
      await pause(DRAW_CHECK_MS);
    }
    for (let tries = 0; tries < MOST_TRIES && !this.isDismissed && words === this.shown; tries++) {
      // Zero means: in the notification centre only.
      const autoClose = this.node ? false : 0;
      this.changedAt = performance.now();
      Notification.update({ id: this.id, message, actions: this.actions, autoClose });
      await pause(SETTLING_MS);
      const text = this.node?.textContent;
      const wanted = [...message.split('\n'), ...actions.map(({ label }) => label)];
      const buttons = this.node?.querySelectorAll('.jp-toast-button').length;
      if (!text || (wanted.every(each => text.includes(each)) && buttons === actions.length)) {
        return;
      }
    }
  }

  /** A change that JupyterLab has still to draw would bring the toast back, for good. */
  dismiss(): void {
    this.isDismissed = true;
    const wait = this.changedAt + SETTLING_MS - performance.now();
    window.setTimeout(() => Notification.dismiss(this.id), wait);
  }

  private get words(): string {
    return JSON.stringify([this.message, this.actions]);
  }

  private get node(): HTMLElement | null {
    return document.getElementById(this.id);
  }
}

export function pause(milliseconds: number): Promise<void> {
  return new Promise(resolve => window.setTimeout(resolve, milliseconds));
}

/** Where it happened always fits, and the summary gives way. */
export function toastMessage(incident: Incident, context: Context, note?: string): string {
  const name = shortenPath(documentName(incident, context), LONGEST_NAME);
  const place = [context.trans.__('In %1', name), note].filter(Boolean).join(' · ');
  const room = LONGEST_MESSAGE - place.length - 1;
  return `${shorten(summaryOf(incident, context), room)}\n${place}`;
}

export function detailsAction({ id }: Incident, { app, trans }: Context): Notification.IAction {
  return {
    label: trans.__('Details'),
    caption: trans.__('What happened, and what to do'),
    callback: () => void app.commands.execute(CommandIDs.showIncident, { id })
  };
}
