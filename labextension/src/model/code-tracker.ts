/** Follows the code of one run through a notebook's edits. It sees only ids and text. */

export interface CellText {
  id: string;
  source: string;
}

export interface RanCode {
  id: string | null;
  source: string | null;
  /** Counted from 1. */
  line: number | null;
}

export interface FoundCode {
  id: string;
  /** Where that line is now, or null if it is not known or has been changed. */
  line: number | null;
  isUnchanged: boolean;
}

export class CodeTracker {
  private lines: string[];
  private id: string | null;
  /** Cells that had the same code while ours had it too. They never ran it. */
  private twins: Set<string> | null = null;
  /** The lines of our cell that stand for the fatal code, and all its lines at the last look. */
  private suspects: string[];
  private seen: string[] | null = null;

  /** A notebook in an old format has no `lastingIds`: its cells get new ones on each load. */
  constructor(
    private ran: RanCode,
    private lastingIds: boolean
  ) {
    this.lines = linesOf(ran.source ?? '');
    this.id = ran.id;
    this.suspects = this.fatalLines;
  }

  /** Call it after each change, so that it can tell code that has moved from a twin. */
  find(cells: readonly CellText[]): FoundCode | null {
    if (this.ran.source === null) {
      const cell = cells.find(({ id }) => id === this.id);
      return cell ? { id: cell.id, line: null, isUnchanged: false } : null;
    }
    const holders = cells.filter(cell => this.holdsCode(cell));
    const twins = (this.twins ??= this.meet(cells, holders));
    const holder =
      holders.find(({ id }) => id === this.ran.id) ??
      holders.find(({ id }) => id === this.id) ??
      only(holders.filter(({ id }) => !twins.has(id)));
    if (holder) {
      [this.id, this.suspects, this.seen] = [holder.id, this.fatalLines, linesOf(holder.source)];
      holders.filter(cell => cell !== holder).forEach(({ id }) => twins.add(id));
      return { id: holder.id, line: this.lineIn(holder), isUnchanged: this.isSame(holder) };
    }
    this.followEdit(cells, twins);
    return this.id !== null && this.suspects.length > 0
      ? { id: this.id, line: null, isUnchanged: false }
      : null;
  }

  /** Where the line is not known, any line may be the one. */
  private get fatalLines(): string[] {
    const { line } = this.ran;
    return (line === null ? this.lines : this.lines.slice(line - 1, line)).filter(Boolean);
  }

  /**
   * Someone who is mending the code still wants the advice beside it, so what is typed in place of
   * a suspect line is a suspect. Once none is left, or one has moved out, the cell is left alone.
   */
  private followEdit(cells: readonly CellText[], twins: Set<string>): void {
    const at = cells.findIndex(({ id }) => id === this.id);
    const lines = linesOf(cells[at]?.source ?? '');
    const [now, before] = [new Set(lines), new Set(this.seen ?? lines)];
    const lost = new Set(this.suspects.filter(line => !now.has(line)));
    const hasMoved = [cells[at - 1], cells[at + 1]].some(
      cell => cell && !twins.has(cell.id) && linesOf(cell.source).some(line => lost.has(line))
    );
    const typed = lost.size > 0 ? lines.filter(line => line && !before.has(line)) : [];
    this.suspects = hasMoved ? [] : [...this.suspects.filter(line => now.has(line)), ...typed];
    this.seen = lines;
  }

  /** At first sight, whatever has the code is a twin, but for the other half of a split. */
  private meet(cells: readonly CellText[], holders: CellText[]): Set<string> {
    const at = cells.findIndex(({ id }) => id === this.id);
    const [above, own, below] = [cells[at - 1], cells[at], cells[at + 1]];
    if (!own && (this.id === null || !this.lastingIds)) {
      this.id = only(cells.filter(cell => this.isSame(cell)))?.id ?? null;
    }
    // JupyterLab leaves the id with the lower half, which may have been edited since.
    const isUpperHalf = own && above && this.ran.source?.trim().startsWith(above.source.trim());
    const halves = own && this.isPart(own) ? [above, below] : isUpperHalf ? [above] : [];
    const twins = holders.filter(cell => !(halves.includes(cell) && this.isPart(cell)));
    return new Set(twins.map(({ id }) => id).filter(id => id !== this.id));
  }

  private holdsCode(cell: CellText): boolean {
    if (this.ran.line === null) {
      return cell.source.includes(this.ran.source?.trim() ?? '');
    }
    return this.lineIn(cell) !== null;
  }

  private isSame(cell: CellText): boolean {
    return cell.source.trim() === this.ran.source?.trim();
  }

  /** What a split or a cut leaves behind: some of the lines, and nothing new. */
  private isPart(cell: CellText): boolean {
    return !this.isSame(cell) && linesOf(cell.source).every(l => !l || this.lines.includes(l));
  }

  /** A line can occur twice, and then its neighbours say which is which. */
  private lineIn(cell: CellText): number | null {
    const fatal = (this.ran.line ?? 0) - 1;
    const text = this.lines[fatal];
    if (!text || !cell.source.includes(text)) {
      return null;
    }
    const lines = linesOf(cell.source);
    const [then, now] = [placesOf(text, this.lines), placesOf(text, lines)];
    const fit = (was: number, is: number) => sharedNeighbours(this.lines, was, lines, is);
    const fitting = now.filter(is =>
      then.every(was => was === fatal || fit(was, is) < fit(fatal, is))
    );
    const best = Math.max(...fitting.map(is => fit(fatal, is)));
    const found =
      then.length === now.length
        ? now[then.indexOf(fatal)]
        : only(fitting.filter(is => fit(fatal, is) === best));
    return found === undefined ? null : found + 1;
  }
}

const MOST_NEIGHBOURS = 5;
const MOST_PLACES = 50;

function linesOf(source: string): string[] {
  return source.split('\n').map(line => line.trim());
}

function placesOf(text: string, lines: string[]): number[] {
  return lines.flatMap((line, index) => (line === text ? [index] : [])).slice(0, MOST_PLACES);
}

function sharedNeighbours(a: string[], atA: number, b: string[], atB: number): number {
  let count = 0;
  for (const step of [-1, 1]) {
    for (let far = 1; far <= MOST_NEIGHBOURS; far++, count++) {
      const line = a[atA + step * far];
      if (line === undefined || line !== b[atB + step * far]) {
        break;
      }
    }
  }
  return count;
}

export function only<T>(items: T[]): T | undefined {
  return items.length === 1 ? items[0] : undefined;
}
