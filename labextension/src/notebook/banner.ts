import type { TranslationBundle } from '@jupyterlab/translation';
import { closeIcon } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import { printable } from '../format';
import { type CellEntry, drawCellEntries } from '../rescue/missing';
import type { Fix } from '../server/model';

export interface BannerActions {
  showDetails(): void;
  showCell(): void;
  runAbove(): void;
  takeOffer(): void;
  dismiss(): void;
}

export interface BannerContent {
  summary: string;
  fix: Fix | undefined;
  /** What has become of the variables. */
  state: string;
  /** A line for each thing that is not as it was. */
  skipped: string[];
  /** The cells behind those, between a heading and a word on those that do not fit. */
  cells: { heading: string; entries: CellEntry[]; more: string } | null;
  offer: { label: string; caption?: string } | null;
  isCellHidden: boolean;
  runAbove: 'offered' | 'running' | 'absent';
}

/**
 * The note under the cell that was running. It is plain DOM because a windowed notebook measures
 * a cell as it attaches, before React would have drawn anything.
 */
export class Banner extends Widget {
  private summary = element('p', 'jp-KernelDoctor-bannerSummary');
  private fix = element('p', 'jp-KernelDoctor-bannerFix');
  private state = element('span', 'jp-KernelDoctor-hint');
  private skipped = element('ul', 'jp-KernelDoctor-skipped');
  private cells = element('div', '');
  private offer: HTMLButtonElement;
  private showCell: HTMLButtonElement;
  private runAbove: HTMLButtonElement;
  private shown = '';

  constructor(
    actions: BannerActions,
    private trans: TranslationBundle
  ) {
    super();
    this.addClass('jp-KernelDoctor-banner');
    this.node.setAttribute('role', 'group');
    this.node.setAttribute('aria-label', trans.__('Why the kernel died'));
    // Otherwise the notebook takes Enter on a button to mean "edit this cell".
    this.node.setAttribute('data-lm-suppress-shortcuts', 'true');
    this.state.setAttribute('role', 'status');

    this.showCell = button(trans.__('Show the cell'), actions.showCell);
    this.runAbove = button(trans.__('Run the cells above'), actions.runAbove);
    this.runAbove.title = trans.__('Make your variables again, without running this cell');
    const buttons = element('div', 'jp-KernelDoctor-buttons');
    const details = button(trans.__('Details'), actions.showDetails);
    this.offer = button('', actions.takeOffer);
    this.offer.classList.add('jp-KernelDoctor-offer');
    buttons.append(this.offer, details, this.showCell, this.runAbove, this.state);

    const close = element('button', 'jp-Button jp-mod-minimal jp-KernelDoctor-iconButton');
    close.title = trans.__('Dismiss');
    close.setAttribute('aria-label', close.title);
    close.append(closeIcon.element({ tag: 'span' }));
    close.onclick = actions.dismiss;

    const text = element('div', 'jp-KernelDoctor-bannerText');
    text.append(this.summary, this.fix, buttons, this.skipped, this.cells);
    this.node.append(text, close);
  }

  describe(content: BannerContent): void {
    // Drawing it again would drop the reader's selection.
    if (this.shown === (this.shown = JSON.stringify(content))) {
      return;
    }
    const { cells, fix } = content;
    this.summary.textContent = content.summary;
    this.state.textContent = content.state;
    this.skipped.replaceChildren(
      ...content.skipped.map(textContent => Object.assign(element('li', ''), { textContent }))
    );
    this.cells.replaceChildren(
      ...(cells ? [cells.heading, drawCellEntries(cells.entries), cells.more] : [])
    );
    this.offer.hidden = !content.offer;
    this.offer.textContent = content.offer?.label ?? '';
    this.offer.title = content.offer?.caption ?? '';
    this.showCell.hidden = !content.isCellHidden;
    this.runAbove.hidden = content.runAbove === 'absent';
    this.runAbove.disabled = content.runAbove === 'running';
    this.fix.replaceChildren(fix ? printable(fix.text) : '');
    if (fix?.command) {
      const command = element('code', 'jp-KernelDoctor-code');
      command.textContent = printable(fix.command);
      this.fix.append(command);
    }
    if (fix?.risk) {
      const risk = element('span', 'jp-KernelDoctor-risk');
      risk.textContent = this.trans.__('Risk: %1', printable(fix.risk));
      this.fix.append(risk);
    }
  }
}

function element<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, className: string) {
  return Object.assign(document.createElement(tag), { className });
}

function button(label: string, onclick: () => void): HTMLButtonElement {
  const node = element('button', 'jp-Button jp-KernelDoctor-button');
  node.textContent = label;
  node.onclick = onclick;
  return node;
}
