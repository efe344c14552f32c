/** Lists the cells behind the variables that did not come back. It goes to them, and runs none. */

import type { ICellModel } from '@jupyterlab/cells';
import type { NotebookPanel } from '@jupyterlab/notebook';

import type { Context } from '../context';
import { printable, shorten } from '../format';
import { only } from '../model/code-tracker';
import { nameOfCell } from '../model/naming';
import { revealCell, widgetOf } from '../notebook/cells';
import { canOpenNotebook, openNotebook, sayCellIsGone } from '../notebook/going';
import { attempt } from '../notices/attempt';
import type { Incident, SourceCell } from '../server/model';

const LONGEST_CODE = 100;

/** Whose variables they were. A restart that keeps variables has no incident. */
export interface Origin {
  kernelId: string;
  incident: Incident | null;
}

export interface CellEntry {
  name: string;
  /** The variables, and what has to be known before the cell is run again. */
  notes: string;
  code: string;
  /** Null if there is no cell to go to. */
  go: (() => void) | null;
}

interface Found {
  panel: NotebookPanel;
  model: ICellModel;
}

export function originOf(incident: Incident): Origin {
  return { kernelId: incident.kernel.id, incident };
}

export function cellsHeading({ trans }: Context): string {
  return trans.__('These cells made or may have changed what is missing, in the order they ran:');
}

export function cellEntries(cells: SourceCell[], origin: Origin, context: Context): CellEntry[] {
  const { places, trans } = context;
  const { incident } = origin;
  const notebooks = notebooksOf(origin, context);
  const isClosed =
    !!incident && !places.of(incident).document && canOpenNotebook(incident, context);
  return cells.map(cell => {
    const found = find(cell, notebooks);
    const notes = [
      cell.names.join(', '),
      found && notebooks.length > 1 && found.panel.context.path,
      found && !holds(found.model, cell) && trans.__('edited since'),
      !found && !isClosed && notebooks.length > 0 && trans.__('not found in the notebook'),
      !cell.finished && trans.__('was running when the kernel ended')
    ];
    const go = () => void attempt(trans.__('Go to cell'), goTo(cell, origin, context), trans);
    return {
      name: found
        ? nameOfCell(found.model, cellsOf(found.panel), context)
        : notebooks.length > 0
          ? trans.__('A cell')
          : `In [${cell.execution_count ?? ' '}]`,
      notes: printable(notes.filter(Boolean).join(' · ')),
      code: shorten(printable(cell.code ?? ''), LONGEST_CODE),
      go: found || isClosed ? go : null
    };
  });
}

/** For the views that are plain DOM. The panel draws the same with React. */
export function drawCellEntries(entries: CellEntry[]): HTMLElement {
  const list = Object.assign(document.createElement('ol'), { className: 'jp-KernelDoctor-cells' });
  const make = (tag: string, textContent = '') =>
    Object.assign(document.createElement(tag), { textContent });
  for (const { code, go, name, notes } of entries) {
    const place = Object.assign(make(go ? 'button' : 'span', name), { onclick: go });
    list.appendChild(make('li')).append(place, ` (${notes}) `, make('code', code));
  }
  return list;
}

async function goTo(cell: SourceCell, origin: Origin, context: Context): Promise<void> {
  const look = () => find(cell, notebooksOf(origin, context));
  if (!look() && origin.incident && !(await openNotebook(origin.incident, context))) {
    return;
  }
  const found = look();
  const widget = found && widgetOf(found.panel, found.model);
  if (!found || !widget) {
    return sayCellIsGone(context);
  }
  const lines = found.model.sharedModel.getSource().split('\n');
  const line = lines.findIndex(text => !!cell.code && text.includes(cell.code)) + 1;
  context.app.shell.activateById(found.panel.id);
  await revealCell(found.panel, widget, line || null);
}

/** The incident's own comes first, since copies of a notebook share cell ids. */
function notebooksOf({ incident, kernelId }: Origin, context: Context): NotebookPanel[] {
  const own = incident && context.places.of(incident).document;
  const sharing = context.documents.all.filter(({ kernelIds }) => kernelIds.has(kernelId));
  return [...new Set([own, ...sharing])].flatMap(document => document?.notebook ?? []);
}

/** By its id. Where ids do not last, by its line, if only one cell has that. */
function find(cell: SourceCell, notebooks: NotebookPanel[]): Found | undefined {
  const all = notebooks.flatMap(panel =>
    cellsOf(panel).flatMap(model => (model.type === 'code' ? { panel, model } : []))
  );
  const byId = all.filter(({ model }) => model.id === cell.id);
  const hasNoLastingId = ({ panel }: Found) => !cell.id || (panel.model?.nbformatMinor ?? 0) < 5;
  return (
    byId.find(({ model }) => holds(model, cell)) ??
    byId[0] ??
    only(all.filter(each => !!cell.code && hasNoLastingId(each) && holds(each.model, cell)))
  );
}

function holds(model: ICellModel, { code }: SourceCell): boolean {
  return model.sharedModel.getSource().includes(code ?? '');
}

function cellsOf(panel: NotebookPanel): ICellModel[] {
  return [...(panel.model?.cells ?? [])];
}
