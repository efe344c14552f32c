/** A control of ours that goes away while it has the focus would leave the keyboard nowhere. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { Widget } from '@lumino/widgets';

import { isOurToast } from './notices/toast';

const CHECK_MS = 100;

/** Gives the focus to the panel if the control was in it, and otherwise to the document in front. */
export function catchFallingFocus(app: JupyterFrontEnd, panel: Widget): void {
  let timer: number | undefined;
  document.addEventListener('focusin', ({ target }) => {
    // A dialog hands the focus back as it closes, to a control that may have gone meanwhile.
    if (!(target instanceof HTMLElement) || target.closest('.jp-Dialog')) {
      return;
    }
    window.clearInterval(timer);
    const isInPanel = panel.node.contains(target);
    const toast = target.closest('.Toastify__toast');
    if (isInPanel || target.closest('.jp-KernelDoctor-banner') || (toast && isOurToast(toast))) {
      timer = window.setInterval(() => {
        const isGone = target.offsetParent === null || target.matches(':disabled');
        if (isGone && [document.body, target].some(each => each === document.activeElement)) {
          window.clearInterval(timer);
          (isInPanel && panel.isVisible ? panel : app.shell.currentWidget)?.activate();
        }
      }, CHECK_MS);
    }
  });
}
