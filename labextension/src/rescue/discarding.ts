/** Asks before saved variables are discarded. Every action that discards them says so here. */

import { Dialog, showDialog } from '@jupyterlab/apputils';

import type { Context } from '../context';
import { size } from '../format';
import type { Rescue } from '../server/model';

export interface KeptVariables {
  count: number;
  size: number;
}

export function savedIn({ saved_count = 0, saved_size = 0 }: Rescue): KeptVariables {
  return { count: saved_count, size: saved_size };
}

export function discardWords(kept: KeptVariables, { trans }: Context): string {
  return trans._n(
    'This discards the %1 saved variable (%2), which cannot be restored afterwards.',
    'This discards the %1 saved variables (%2), which cannot be restored afterwards.',
    kept.count,
    size(kept.size)
  );
}

/** `discard` is called only if the user agrees. */
export async function confirmAndDiscard(
  kept: KeptVariables,
  discard: () => Promise<void>,
  context: Context
): Promise<void> {
  const { trans } = context;
  const { button } = await showDialog({
    title: trans.__('Discard the saved variables?'),
    body: discardWords(kept, context),
    buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: trans.__('Discard') })],
    defaultButton: 0
  });
  if (button.accept) {
    await discard();
  }
}
