/** Asks before kept variables are discarded. Every action that discards them says so here. */

import { Dialog, showDialog } from '@jupyterlab/apputils';

import type { Context } from '../context';
import { size } from '../format';

export interface KeptVariables {
  count: number;
  size: number;
}

export function discardWords(kept: KeptVariables, { trans }: Context): string {
  return trans._n(
    'This discards the %1 kept variable (%2), which cannot be restored afterwards.',
    'This discards the %1 kept variables (%2), which cannot be restored afterwards.',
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
    title: trans.__('Discard the kept variables?'),
    body: discardWords(kept, context),
    buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: trans.__('Discard') })],
    defaultButton: 0
  });
  if (button.accept) {
    await discard();
  }
}
