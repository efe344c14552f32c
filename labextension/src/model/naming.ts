/** What the page calls a document and a cell: only things that the reader can see. */

import type { ICellModel } from '@jupyterlab/cells';

import type { Context } from '../context';
import { printable, shorten } from '../format';
import type { Incident } from '../server/model';
import { cellIn } from './places';

const LONGEST_HEADING = 40;
const LONGEST_LINE = 80;

export function documentName(incident: Incident, { places, trans }: Context): string {
  const name = printable(places.of(incident).path ?? incident.kernel.name ?? trans.__('a kernel'));
  return incident.notebook_deleted ? trans.__('%1 (deleted)', name) : name;
}

/** Null unless the incident's cell is in an open notebook. */
export function cellName(incident: Incident, context: Context): string | null {
  const place = context.places.of(incident);
  const cell = cellIn(place);
  const cells = place.document?.notebook?.model?.cells;
  return cell && cells ? nameOfCell(cell.model, [...cells], context) : null;
}

/** Such as: Cell 12, under “Training”. */
export function nameOfCell(cell: ICellModel, cells: ICellModel[], { trans }: Context): string {
  const position = cells.indexOf(cell) + 1;
  const heading = cells
    .slice(0, position)
    .filter(({ type }) => type === 'markdown')
    .flatMap(({ sharedModel }) => headingsIn(sharedModel.getSource()))
    .at(-1);
  return heading
    ? trans.__('Cell %1, under “%2”', position, shorten(printable(heading), LONGEST_HEADING))
    : trans.__('Cell %1', position);
}

/** The line that was running, as it was then. */
export function lineText(incident: Incident, { feed }: Context): string | null {
  const cell = feed.wholeCellOf(incident);
  const text = cell?.line ? cell.source?.split('\n')[cell.line - 1]?.trim() : undefined;
  return text ? shorten(printable(text), LONGEST_LINE) : null;
}

/**
 * The server can name a cell only by its execution count, which a restart gives to another. This
 * puts the cell's place now, or `name`, wherever `text` names the incident's own cell.
 */
export function inTodaysWords(text: string, incident: Incident, context: Context, name?: string) {
  const { places, trans } = context;
  const count = incident.cell?.execution_count;
  const cell = cellIn(places.of(incident));
  const mention = new RegExp(`In \\[${count}\\](, line \\d+)?`, 'g');
  return printable(text).replace(mention, (_, line?: string) => {
    if (!cell) {
      return `In [${count}]${line ?? ''}`;
    }
    const where = name ?? trans.__('cell %1', cell.position);
    return line && cell.line ? trans.__('%1, line %2', where, cell.line) : where;
  });
}

export function summaryOf(incident: Incident, context: Context, name?: string): string {
  return inTodaysWords(incident.diagnosis.summary, incident, context, name);
}

function headingsIn(markdown: string): string[] {
  const prose = markdown.split('```').filter((_, index) => index % 2 === 0);
  return [...prose.join('').matchAll(/^ {0,3}#{1,6}[ \t]+(.+)$/gm)].map(match =>
    (match[1] ?? '').replace(/[*`#]/g, '').trim()
  );
}
