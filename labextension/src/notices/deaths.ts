import type { Notification } from '@jupyterlab/apputils';

import type { Context } from '../context';
import { clockTime } from '../format';
import { CommandIDs } from '../ids';
import {
  canGoToCell,
  chooseKernel,
  goingToConsole,
  hasStartedSince,
  needsAnotherKernel
} from '../notebook/going';
import { offerFor } from '../rescue/offers';
import type { Incident } from '../server/model';
import { recordAnnounced, wasAnnounced } from './ledger';
import { detailsAction, Toast, toastMessage } from './toast';

const MOST_AT_ONCE = 3;
const JUST_NOW_MS = 5 * 60_000;

/** Announces each unseen death once, with at most one toast for each notebook. */
export class DeathNotices {
  private handled = new Set<string>();
  private toasts = new Map<string, { toast: Toast; incident: Incident }>();

  constructor(private context: Context) {
    context.places.changed.connect(this.review, this);
  }

  private review(): void {
    const { feed, places } = this.context;
    for (const [id, { toast }] of this.toasts) {
      const incident = feed.find(id);
      if (incident && !incident.seen && !this.isMended(incident)) {
        this.toasts.set(id, { toast, incident });
        void toast.update(this.message(incident), this.actions(incident));
      } else {
        this.withdraw(id);
      }
    }

    const news = feed.incidents.filter(
      incident =>
        (incident.kind === 'death' || this.isWaitingToBeRestored(incident)) &&
        !incident.seen &&
        !this.handled.has(incident.id) &&
        !this.isMended(incident) &&
        places.concernsPage(incident)
    );
    news.forEach(({ id }) => this.handled.add(id));
    // Each page that was open at the time speaks up, since each loses its stock dialog.
    const untold = news.filter(
      death => death.kind === 'shutdown' || !feed.predatesPage(death) || !wasAnnounced(death.id)
    );
    if (untold.length > 0) {
      this.announce(untold);
      recordAnnounced(untold.map(({ id }) => id));
    }
  }

  /** A shutdown is news only once its notebook has been opened again, with a new kernel. */
  private isWaitingToBeRestored(incident: Incident): boolean {
    const { kernel, kind, rescue } = incident;
    if (kind !== 'shutdown' || rescue?.state !== 'available') {
      return false;
    }
    const now = this.context.places.of(incident).document?.session.session?.kernel;
    return !!now && now.id !== kernel.id;
  }

  private announce(deaths: Incident[]): void {
    const { app, trans } = this.context;
    const latest = deaths
      .filter(death => deaths.find(other => this.samePlace(death, other)) === death)
      .slice(0, MOST_AT_ONCE);
    const rest = deaths.length - latest.length;
    if (rest > 0) {
      const message = trans._n(
        'A kernel died %1 more time while you were away.',
        'Kernels died %1 more times while you were away.',
        rest
      );
      const callback = () => void app.commands.execute(CommandIDs.open);
      new Toast(message, 'error', [{ label: trans.__('Show all'), callback }]);
    }
    latest.reverse().forEach(death => this.show(death));
  }

  private show(death: Incident): void {
    for (const [id, { incident }] of this.toasts) {
      if (this.samePlace(incident, death)) {
        this.withdraw(id);
      }
    }
    this.toasts.set(death.id, {
      toast: new Toast(
        this.message(death),
        death.kind === 'death' ? 'error' : 'warning',
        this.actions(death)
      ),
      incident: death
    });
  }

  private actions(death: Incident): Notification.IAction[] {
    const { app, trans } = this.context;
    const actions = [detailsAction(death, this.context)];
    const offer = offerFor(death, this.context);
    if (offer) {
      const { label, caption, run } = offer;
      actions.unshift({ label, caption, callback: run, displayType: 'accent' });
    }
    if (canGoToCell(death, this.context)) {
      const callback = () => void app.commands.execute(CommandIDs.goToCell, { id: death.id });
      actions.push({ label: trans.__('Go to cell'), callback });
    }
    const goToConsole = goingToConsole(death, this.context);
    if (goToConsole) {
      actions.push({ label: trans.__('Go to console'), callback: goToConsole });
    }
    if (needsAnotherKernel(death, this.context)) {
      const callback = (event: MouseEvent) => {
        event.preventDefault(); // The answer stays until a kernel has been chosen.
        chooseKernel(death, this.context);
      };
      actions.push({ label: trans.__('Choose another kernel…'), callback });
    }
    return actions;
  }

  /** It no longer matters that a kernel could not start, once it has or another has been chosen. */
  private isMended(death: Incident): boolean {
    const kernel = this.context.places.of(death).document?.session.session?.kernel;
    const isAnother = death.phase === 'startup' && !!kernel && kernel.name !== death.kernel.name;
    return isAnother || hasStartedSince(death, this.context);
  }

  private withdraw(id: string): void {
    this.toasts.get(id)?.toast.dismiss();
    this.toasts.delete(id);
  }

  private message(death: Incident): string {
    const { trans } = this.context;
    const isOld = Date.now() - Date.parse(death.time) > JUST_NOW_MS;
    const time = isOld ? clockTime(death.time) : undefined;
    const note = death.gave_up ? trans.__('Jupyter stopped restarting it') : time;
    return toastMessage(death, this.context, note);
  }

  private samePlace(a: Incident, b: Incident): boolean {
    const { places } = this.context;
    return places.keyOf(a) === places.keyOf(b);
  }
}
