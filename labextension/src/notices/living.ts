import type { Notification } from '@jupyterlab/apputils';

import type { Context } from '../context';
import { savingWords } from '../rescue/offers';
import type { Incident } from '../server/model';
import { recordAnnounced, wasAnnounced } from './ledger';
import { reliefFor } from './relief';
import { detailsAction, Toast, toastMessage } from './toast';

interface Shown {
  id: string;
  toast: Toast;
  /** Set while its cell may still be running. */
  stopPolling: (() => void) | null;
}

/** Shows what living kernels have: memory warnings, dead workers and hangs. One toast for each. */
export class LivingNotices {
  private shown = new Map<string, Shown>();
  private handled = new Set<string>();

  constructor(private context: Context) {
    context.places.changed.connect(this.review, this);
    context.live.changed.connect(this.review, this);
    context.restores.changed.connect(this.review, this);
    // An incident is reworded when its cell ends, and its buttons should go at the same moment.
    context.feed.changed.connect(() => {
      if ([...this.shown.values()].some(({ stopPolling }) => stopPolling)) {
        void context.live.refresh();
      }
    });
  }

  /** A warning that the page missed is stale, and is only listed. */
  private isNews(incident: Incident): boolean {
    const { feed, settings } = this.context;
    if (incident.kind === 'warning') {
      return settings.memoryToasts && !incident.kernel_ended && feed.happenedHere(incident);
    }
    const isUntold = !feed.predatesPage(incident) || !wasAnnounced(incident.id);
    const matters = incident.kind === 'worker' || incident.hang?.state === 'stuck';
    return matters && isUntold && !incident.seen;
  }

  private async show(incident: Incident): Promise<void> {
    const { live } = this.context;
    this.handled.add(incident.id);
    recordAnnounced([incident.id]);
    const stopPolling = live.keepCurrent();
    await live.refresh();
    this.withdraw(incident.kernel.id);
    const toast = new Toast(
      toastMessage(incident, this.context),
      'warning',
      this.actions(incident)
    );
    this.shown.set(incident.kernel.id, { id: incident.id, toast, stopPolling });
    this.review();
  }

  /** A later incident, or the kernel's death, takes the toast's place. */
  private review(): void {
    const { feed, live, places } = this.context;
    const latestOf = new Map<string, Incident>();
    for (const incident of feed.incidents) {
      if (incident.kind !== 'error' && !latestOf.has(incident.kernel.id)) {
        latestOf.set(incident.kernel.id, incident);
      }
    }
    [...latestOf.values()]
      .filter(each => !this.handled.has(each.id) && this.isNews(each) && places.concernsPage(each))
      .forEach(each => void this.show(each));
    for (const [kernelId, shown] of this.shown) {
      const latest = latestOf.get(kernelId);
      const isOver = latest?.kind !== 'worker' && latest?.kernel_ended;
      if (latest?.id !== shown.id || latest.hang?.state === 'ended' || isOver) {
        this.withdraw(kernelId);
        continue;
      }
      const kernel = live.kernels?.find(({ id }) => id === kernelId);
      const saving = kernel && savingWords(kernel, this.context);
      void shown.toast.update(saving ?? toastMessage(latest, this.context), this.actions(latest));
      if (shown.toast.isClosed || (live.kernels && !live.runOf(latest))) {
        shown.stopPolling?.();
        shown.stopPolling = null;
      }
    }
  }

  private actions(incident: Incident): Notification.IAction[] {
    const relief = reliefFor(incident, this.context).map(({ label, caption, run }) => ({
      label,
      caption,
      callback: (event: MouseEvent) => {
        // Keeps the toast, in case this is cancelled or not enough.
        event.preventDefault();
        run();
      }
    }));
    return [...relief, detailsAction(incident, this.context)];
  }

  private withdraw(kernelId: string): void {
    const shown = this.shown.get(kernelId);
    this.shown.delete(kernelId);
    shown?.toast.dismiss();
    shown?.stopPolling?.();
  }
}
