/** What the page calls a document and a cell: only things that the reader can see. */

import { type ICellModel, isCodeCellModel } from '@jupyterlab/cells';
import type { TranslationBundle } from '@jupyterlab/translation';

import type { Context } from '../context';
import { printable, shorten } from '../format';
import type { Cell, Incident, Memory, WholeIncident } from '../server/model';
import { only } from './code-tracker';
import { cellIn } from './places';

const LONGEST_HEADING = 40;
const LONGEST_LINE = 80;
const MENTION = /(?:In \[(\d+)\]|<cell (\d+)>)(?:, line (\d+))?/g;
const FRAME = /<cell (\d+)>/g;

export function documentName(incident: Incident, { places, trans }: Context): string {
  const name = printable(places.of(incident).path ?? incident.kernel.name ?? trans.__('a kernel'));
  if (places.isOfConsole(incident) && name.endsWith('.ipynb')) {
    return trans.__('the console of %1', name);
  }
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
 * The server can name a cell only by its execution count, which a restart gives to another. While
 * the notebook is open, this names each cell in `text` by its place now, and the incident's own by
 * `name` if that is given.
 */
export function inTodaysWords(text: string, incident: Incident, context: Context, name?: string) {
  const { places, trans } = context;
  const place = places.of(incident);
  const [own, cells] = [cellIn(place), place.document?.notebook?.model?.cells];
  if (!cells || (incident.cell && place.cell === 'unknown')) {
    return printable(text).replace(FRAME, 'In [$1]');
  }
  return renameCells(text, trans, (count, line) => {
    if (count !== incident.cell?.execution_count) {
      const id = runsIn(incident)
        .filter(run => run.execution_count === count)
        .at(-1)?.id;
      const position = [...cells].findIndex(cell => cell.id === id) + 1;
      return [position ? trans.__('cell %1', position) : trans.__('another cell'), line];
    }
    if (!own) {
      return [trans.__('a cell that has changed since'), null];
    }
    const where = name ?? trans.__('cell %1', own.position);
    return [where, line === incident.cell.line ? own.line : own.isUnchanged ? line : null];
  });
}

/** The same for a living kernel, whose cells show their counts. */
export function inLiveWords(
  text: string,
  kernelId: string,
  running: Cell | null,
  context: Context
) {
  const { documents, trans } = context;
  const notebooks = documents.all.flatMap(({ notebook, session }) =>
    notebook?.model && session.session?.kernel?.id === kernelId ? [[...notebook.model.cells]] : []
  );
  const cells = only(notebooks.filter(each => each.some(({ id }) => id === running?.id)));
  if (!cells) {
    return printable(text).replace(FRAME, 'In [$1]');
  }
  return renameCells(text, trans, (count, line) => {
    const isIt = (cell: ICellModel) =>
      count === running?.execution_count
        ? cell.id === running.id
        : isCodeCellModel(cell) && cell.executionCount === count;
    const cell = only(cells.filter(isIt));
    return [cell ? trans.__('cell %1', cells.indexOf(cell) + 1) : trans.__('another cell'), line];
  });
}

function renameCells(
  text: string,
  trans: TranslationBundle,
  rename: (count: number, line: number | null) => [name: string, line: number | null]
): string {
  const plain = printable(text);
  return plain.replace(MENTION, (_, inText?: string, inFrame?: string, was?: string, at = 0) => {
    const [name, line] = rename(Number(inText ?? inFrame), was ? Number(was) : null);
    const words = line ? trans.__('%1, line %2', name, line) : name;
    const beginsSentence = /(^|[.!?] )$/.test(plain.slice(0, at as number));
    return beginsSentence ? words.charAt(0).toUpperCase() + words.slice(1) : words;
  });
}

/** An entry of the list has few of these. */
function runsIn(incident: Incident): Pick<Cell, 'execution_count' | 'id'>[] {
  const { history, memory, rescue } = incident as Incident & Partial<WholeIncident>;
  const runs = [rescue?.cells, (memory as Partial<Memory>).cells, history?.cells];
  return runs.flatMap(each => each?.flatMap(run => (run.id ? { ...run, id: run.id } : [])) ?? []);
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
