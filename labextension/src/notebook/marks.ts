import type { Cell } from '@jupyterlab/cells';
import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';
import type { PanelLayout } from '@lumino/widgets';

import type { Context } from '../context';
import { CommandIDs } from '../ids';
import { inTodaysWords, summaryOf } from '../model/naming';
import { cellIn } from '../model/places';
import { cellEntries, cellsHeading, originOf } from '../rescue/missing';
import { differencesIn, keptFor, offerFor, rescueState, restoredFor } from '../rescue/offers';
import type { Incident } from '../server/model';
import { Banner, type BannerContent } from './banner';
import { hideCellError } from './cell-error';
import { foldedHeadingOver, revealCell, widgetOf } from './cells';
import { highlightLine } from './line-highlight';
import { codeAbove, runAbove } from './rerun';

/** For this long, a banner that was closed comes back with the page while its save waits. */
const REMINDING_MS = 12 * 3_600_000;
const MOST_SKIPPED = 5;
const MOST_CELLS = 5;

interface Marks {
  cell: Cell;
  /** The cell, or the folded heading that hides it. */
  host: Cell;
  banner: Banner;
  showError: () => void;
  line?: number | null;
}

/**
 * Marks the cell of a notebook's latest death, if that was unseen when the page met it or its
 * variables are kept. Only widgets are touched, never the model, so nothing is saved.
 */
export class CellMarker {
  private death: Incident | null = null;
  private progress: Pick<BannerContent, 'state' | 'runAbove'> | null = null;
  private hasRunSince = false;
  private marks: Marks | null = null;
  private finished = new Set<string>();

  constructor(
    private panel: NotebookPanel,
    private context: Context
  ) {
    context.places.changed.connect(this.review, this);
    context.settings.changed.connect(this.review, this);
    // The cells under a heading are hidden only after the notebook has said so.
    panel.content.cellCollapsed.connect(() => window.setTimeout(() => this.review()), this);
    NotebookActions.executionScheduled.connect(this.onRun, this);
    NotebookActions.executed.connect(this.onRan, this);
    panel.disposed.connect(() => Signal.clearData(this));
    this.review();
  }

  private review(): void {
    if (this.panel.isDisposed) {
      return;
    }
    const { feed, places, settings } = this.context;
    const latest = feed.incidents.find(
      each => each.kind === 'death' && places.of(each).document?.notebooks.has(this.panel)
    );
    const isShown = latest?.id === this.death?.id;
    if (!isShown) {
      this.erase();
      [this.progress, this.hasRunSince] = [null, false];
    }
    const isRecent = latest && Date.now() - Date.parse(latest.time) < REMINDING_MS;
    const isWaiting = isRecent && keptFor(latest, this.context);
    const isOpen = latest && (!latest.seen || isShown || isWaiting);
    const isNews = isOpen && !this.finished.has(latest.id);
    this.death = isNews ? latest : null;
    const place = this.death && settings.markCell ? cellIn(places.of(this.death)) : null;
    const cell = place && widgetOf(this.panel, place.model);
    if (this.death && cell) {
      this.draw(this.death, cell, place.line);
    } else {
      this.erase();
    }
  }

  private draw(death: Incident, cell: Cell, line: number | null): void {
    const { feed, places, restores, trans } = this.context;
    const host = foldedHeadingOver(this.panel, cell) ?? cell;
    if (cell !== this.marks?.cell || host !== this.marks.host) {
      this.erase();
      const showError = hideCellError(death, cell, this.panel);
      this.marks = { cell, host, showError, banner: this.createBanner(death, cell, host) };
    }
    const marks = this.marks;
    const name = host === cell ? trans.__('this cell') : trans.__('a cell under this heading');
    const restored = restoredFor(death, this.context);
    // Running the cells above would overwrite what has come back.
    const hasRestoredOne = feed.incidents.some(
      each => each.rescue?.restored_into && places.keyOf(each) === places.keyOf(death)
    );
    const isBack = !!restored || hasRestoredOne || restores.isUnderWay(death.kernel.id);
    const canRun = !isBack && codeAbove(this.panel, cell).length > 0 ? 'offered' : 'absent';
    const { runAbove = 'offered', state } = (!isBack && this.progress) || {};
    // After a reload, the page cannot know what has been run since.
    const lost =
      feed.predatesPage(death) || this.hasRunSince
        ? trans.__('The kernel lost its variables when it died.')
        : trans.__('Your notebook is intact, but its variables are gone.');
    const words = (text: string) => inTodaysWords(text, death, this.context, name);
    const [fix] = death.diagnosis.fixes;
    marks.banner.describe({
      summary: summaryOf(death, this.context, name),
      fix: fix && { ...fix, text: words(fix.text) },
      isCellHidden: host !== cell,
      offer: offerFor(death, this.context),
      skipped: this.firstDifferences(restored),
      cells: restored ? this.cellsBehindMissing(restored) : null,
      state: words(state ?? rescueState(death, this.context) ?? (death.complete ? lost : '')),
      runAbove: runAbove === 'offered' ? canRun : runAbove
    });
    if (marks.line !== line) {
      marks.line = line;
      // A cell that has never been scrolled to has no editor yet.
      void cell.ready.then(() => marks === this.marks && highlightLine(cell, marks.line ?? null));
    }
  }

  private firstDifferences(restored: Incident | undefined): string[] {
    const lines = differencesIn(restored?.rescue).map(line =>
      restored ? inTodaysWords(line, restored, this.context) : line
    );
    const more = this.context.trans.__('Details lists the rest.');
    return lines.length > MOST_SKIPPED ? [...lines.slice(0, MOST_SKIPPED), more] : lines;
  }

  private cellsBehindMissing(restored: Incident): BannerContent['cells'] {
    const { context } = this;
    const cells = restored.rescue?.cells ?? [];
    const entries = cellEntries(cells.slice(0, MOST_CELLS), originOf(restored), context);
    const more = cells.length > MOST_CELLS ? context.trans.__('Details lists the rest.') : '';
    return cells.length > 0 ? { heading: cellsHeading(context), entries, more } : null;
  }

  private createBanner(death: Incident, cell: Cell, host: Cell): Banner {
    const { app, trans } = this.context;
    const actions = {
      showDetails: () => void app.commands.execute(CommandIDs.showIncident, { id: death.id }),
      showCell: () => void revealCell(this.panel, cell, this.marks?.line ?? null),
      runAbove: () => void this.runAbove(death, cell),
      takeOffer: () => this.death && offerFor(this.death, this.context)?.run(),
      dismiss: () => {
        this.finish();
        this.panel.activate();
      }
    };
    const banner = new Banner(actions, trans);
    void host.ready.then(() => {
      if (!banner.isDisposed && !host.isDisposed) {
        // The wrapper stays when the input is collapsed, and the input itself does not.
        const layout = host.layout as PanelLayout;
        const input = layout.widgets.findIndex(part => part.hasClass('jp-Cell-inputWrapper'));
        layout.insertWidget(input + 1, banner);
      }
    });
    return banner;
  }

  private async runAbove(death: Incident, cell: Cell): Promise<void> {
    this.report({ state: this.context.trans.__('Running the cells above…'), runAbove: 'running' });
    const { hasWorked, state } = await runAbove(this.panel, cell, death, this.context);
    if (this.death?.id === death.id) {
      this.report({ state, runAbove: hasWorked ? 'absent' : 'offered' });
    }
  }

  private report(progress: CellMarker['progress']): void {
    this.progress = progress;
    this.review();
  }

  private onRun(_: unknown, { cell }: { cell: Cell }): void {
    // By model, so that a run in another view of this notebook counts.
    const isOurs = [...(this.panel.model?.cells ?? [])].includes(cell.model);
    const isKept = this.death && keptFor(this.death, this.context);
    if (cell.model === this.marks?.cell.model && !isKept) {
      this.finish();
    } else if (isOurs && this.death && (this.progress?.runAbove ?? 'offered') === 'offered') {
      this.hasRunSince = true;
      this.report(null);
    }
  }

  /** If it failed, that was probably for want of the variables, and their offer stays. */
  private onRan(_: unknown, { cell, success }: { cell: Cell; success: boolean }): void {
    if (success && this.hasRunSince && cell.model === this.marks?.cell.model) {
      this.finish();
    }
  }

  private finish(): void {
    if (this.death) {
      this.finished.add(this.death.id);
      this.context.feed.markSeen([this.death]);
    }
    this.review();
  }

  private erase(): void {
    if (this.marks && !this.marks.cell.isDisposed) {
      highlightLine(this.marks.cell, null);
    }
    this.marks?.showError();
    this.marks?.banner.dispose();
    this.marks = null;
  }
}
