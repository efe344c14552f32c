import { showErrorMessage } from '@jupyterlab/apputils';
import type { TranslationBundle } from '@jupyterlab/translation';

import { messageOf } from '../server/api';

/** A failure becomes a dialog. */
export function attempt(
  label: string,
  work: Promise<void>,
  trans: TranslationBundle
): Promise<void> {
  return work.catch((error: unknown) => showErrorMessage(label, messageOf(error, trans)));
}
