/** What can be done about a dead kernel's variables, and the words for it. Every view asks here. */

import type { Context } from '../context';
import { clockTime, printable, shorten, size } from '../format';
import { CommandIDs } from '../ids';
import { inTodaysWords } from '../model/naming';
import type { Incident, LiveKernel, Skipped } from '../server/model';
import { savedIn } from './discarding';

const LONGEST_NAME = 30;

export interface Offer {
  label: string;
  caption?: string;
  run: () => void;
}

/** This death, or else an earlier one of its kernel or notebook, whose save waits to be restored. */
export function keptFor(incident: Incident, { feed }: Context): Incident | undefined {
  const isKept = ({ kernel, notebook, notebook_deleted, rescue, time }: Incident) =>
    rescue?.state === 'available' &&
    time <= incident.time &&
    (kernel.id === incident.kernel.id ||
      (!!notebook && notebook === incident.notebook && !notebook_deleted));
  return incident.rescue ? [incident, ...feed.incidents].find(isKept) : undefined;
}

/** What a restore left in the save, because it may be wrong or its name had been set since. */
export function heldIn({ rescue }: Pick<Incident, 'rescue'>): Skipped[] {
  return rescue?.save ? rescue.skipped.filter(({ held }) => held) : [];
}

export function heldBackOffer({ id }: Incident, { app, trans }: Context): Offer {
  return {
    label: trans.__('Restore those held back…'),
    run: () => void app.commands.execute(CommandIDs.restoreHeldBack, { id })
  };
}

/** A line for each thing that is not as it was: first the variables, then the other state. */
export function differencesIn(outcome?: { skipped: Skipped[]; reset?: string[] } | null): string[] {
  return [...(outcome?.skipped ?? []).map(skippedLine), ...(outcome?.reset ?? []).map(printable)];
}

/** The death whose variables, or some of them, have come back since this one and are still there. */
export function restoredFor(incident: Incident, { feed, places }: Context): Incident | undefined {
  const { kernel, rescue, time } = incident;
  if (rescue?.state !== 'none') {
    const wasRestored = rescue?.state === 'restored' || rescue?.restored_at;
    return wasRestored && rescue.restored_into ? incident : undefined;
  }
  const died = Date.parse(time);
  return feed.incidents.find(
    other =>
      (other.kernel.id === kernel.id || places.keyOf(other) === places.keyOf(incident)) &&
      !!other.rescue?.restored_into &&
      Date.parse(other.rescue.restored_at ?? '') > died
  );
}

/** Its variables came back, into a kernel that has ended since. */
function isLostAgain({ rescue }: Incident): boolean {
  return rescue?.state === 'restored' && !rescue.restored_into;
}

export function offerFor(incident: Incident, context: Context): Offer | null {
  const { app, feed, restores, trans } = context;
  const kept =
    isLostAgain(incident) && incident.rescue?.save ? incident : keptFor(incident, context);
  if (restores.isUnderWay(incident.kernel.id) || feed.availability === 'unreachable') {
    return null;
  }
  if (kept?.rescue) {
    return {
      label: restoreLabel(savedIn(kept.rescue), context),
      caption:
        kept === incident
          ? trans.__('With the values that they had when they were saved')
          : trans.__('With the values that were saved at %1', clockTime(kept.time)),
      run: () => void app.commands.execute(CommandIDs.restoreVariables, { id: kept.id })
    };
  }
  const restored = restoredFor(incident, context);
  if (restored && heldIn(restored).length > 0) {
    return heldBackOffer(restored, context);
  }
  if (needsGuard(incident) && restores.hasGuard === false) {
    return {
      label: trans.__('Turn on the memory guard'),
      caption: trans.__(
        'Next time, interrupt the cell just before the limit, and keep the variables'
      ),
      run: () => void app.commands.execute(CommandIDs.turnOnGuard)
    };
  }
  if (needsGuard(incident) && restores.hasGuard) {
    return turnOffGuardOffer(context);
  }
  return null;
}

export function turnOffGuardOffer({ app, trans }: Context): Offer {
  return {
    label: trans.__('Turn off the memory guard'),
    run: () => void app.commands.execute(CommandIDs.turnOffGuard)
  };
}

export function savingWords({ saving }: LiveKernel, { trans }: Context): string | null {
  if (!saving) {
    return null;
  }
  const progress =
    saving.size > 0 ? ` (${trans.__('%1 of %2', size(saving.written), size(saving.size))})` : '';
  if (saving.crashed) {
    return trans.__('The kernel has crashed, and is saving your variables first%1.', progress);
  }
  return saving.paused
    ? trans.__(
        'Memory is running out, so the cell is paused while your variables are saved%1.',
        progress
      )
    : trans.__('Memory is running out, so your variables are being saved%1.', progress);
}

export function restoreLabel(kept: { count: number; size: number }, { trans }: Context): string {
  return trans._n(
    'Restore %1 variable (%2)',
    'Restore %1 variables (%2)',
    kept.count,
    size(kept.size)
  );
}

/** Null if there is nothing to say but that they are gone. */
export function rescueState(incident: Incident, context: Context): string | null {
  const { feed, restores, trans } = context;
  const { kernel, rescue } = incident;
  const kept = keptFor(incident, context);
  if (restores.isUnderWay(kernel.id)) {
    return progressWords(kernel.id, context);
  }
  const restored = restoredFor(incident, context);
  if ((kept ?? restored) && feed.availability === 'unreachable') {
    return trans.__('Your variables were saved, but the server does not answer.');
  }
  if (isLostAgain(incident)) {
    return trans.__('The variables were restored, into a kernel that has ended since.');
  }
  const outcome = restored?.rescue;
  if (kept || outcome) {
    const said = outcome?.state === 'restored' ? outcome.reason : null;
    // The cells of another death have counts of their own.
    const isOthers = said && restored && restored !== incident;
    const note = isOthers ? inTodaysWords(said, restored, context) : said;
    const words = [
      outcome && outcomeWords(outcome.restored_count, outcome.count, note, context),
      kept === incident &&
        !outcome &&
        !rescue?.is_from_before &&
        trans.__('Your variables were saved, as they were at the crash.'),
      kept === incident &&
        !outcome &&
        incident.kind === 'shutdown' &&
        trans.__('Your variables were saved first.'),
      kept === incident && rescue?.reason,
      kept &&
        kept !== incident &&
        !note?.includes('%restore') &&
        trans.__('The variables from an earlier crash are still saved.')
    ];
    return words.filter(Boolean).join(' ');
  }
  const guard = needsGuard(incident) && restores.hasGuard;
  const isWorthSaying = rescue?.state === 'dropped' || needsGuard(incident);
  const words = [isWorthSaying && rescue?.reason, guard && trans.__('The memory guard is on.')];
  return words.filter(Boolean).join(' ') || null;
}

export function progressWords(kernelId: string, { restores, trans }: Context): string {
  const copy = restores.progressOf(kernelId);
  const name = copy?.restoring?.name;
  const written = copy?.restoring?.written ?? null;
  if (copy && written !== null) {
    const whole = Math.max(copy.size, written);
    return trans.__('Saving the variables (%1 of %2)…', size(written), size(whole));
  }
  return copy?.restoring && name
    ? trans.__(
        'Restoring %1 (%2 of %3)…',
        shorten(printable(name), LONGEST_NAME),
        copy.restoring.begun,
        copy.count
      )
    : trans.__('Waiting for the kernel…');
}

export function outcomeWords(
  restored: number,
  count: number,
  note: string | null,
  { trans }: Context
): string {
  const words =
    restored === count
      ? trans._n('%1 variable is back.', '%1 variables are back.', restored)
      : trans.__('%1 of %2 variables are back.', restored, count);
  return [words, note].filter(Boolean).join(' ');
}

function skippedLine({ name, reason }: Skipped): string {
  return printable(`${shorten(name, 2 * LONGEST_NAME)}: ${reason}`);
}

function needsGuard({ diagnosis, rescue }: Incident): boolean {
  return diagnosis.category === 'out-of-memory' && rescue?.state === 'none';
}
