/** The server's `KernelDied` error stays in the cell's outputs, where an assistant or a later
 * reader finds it. It is only hidden, and only while the banner says the same. */

import { type Cell, CodeCell } from '@jupyterlab/cells';
import type { NotebookPanel } from '@jupyterlab/notebook';

import type { Incident } from '../server/model';

type OutputArea = CodeCell['outputArea'];

const HIDDEN_CLASS = 'jp-KernelDoctor-replaced';

/** Hides the death's error, now or when it comes, until the function that it returns is called. */
export function hideCellError(death: Incident, marked: Cell, panel: NotebookPanel): () => void {
  // A split leaves the outputs with the half that has the id.
  const areas = panel.content.widgets
    .filter(cell => cell === marked || cell.model.id === death.cell?.id)
    .flatMap(cell => (cell instanceof CodeCell ? cell.outputArea : []));
  const mark = (area: OutputArea, isHidden: boolean) =>
    area.widgets.forEach((widget, at) => {
      const output = at < area.model.length ? area.model.get(at) : null;
      const error = output?.type === 'error' ? output.toJSON() : null;
      const isOurs = error?.ename === 'KernelDied' && JSON.stringify(error).includes(death.id);
      widget.toggleClass(HIDDEN_CLASS, isHidden && isOurs);
    });
  const hide = (area: OutputArea) => mark(area, true);
  for (const area of areas) {
    hide(area);
    area.outputLengthChanged.connect(hide);
  }
  return () =>
    areas
      .filter(area => !area.isDisposed)
      .forEach(area => {
        area.outputLengthChanged.disconnect(hide);
        mark(area, false);
      });
}
