import type { ICellModel } from '@jupyterlab/cells';
import type { INotebookModel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import type { Feed } from '../server/feed';
import type { Incident } from '../server/model';
import { type CellText, CodeTracker, only } from './code-tracker';
import { type Documents, type OpenDocument, PLACEHOLDER_PATH } from './documents';

/** A cell that prints changes its notebook many times a second. */
const GATHER_MS = 30;

export interface CellPlace {
  model: ICellModel;
  /** Among all the notebook's cells, from 1, as the status bar counts. */
  position: number;
  line: number | null;
  isUnchanged: boolean;
}

/** Where an incident is now. */
export interface Place {
  path: string | null;
  document: OpenDocument | null;
  /** `unknown` while its notebook is not open, `gone` if it is and the code is not in it. */
  cell: CellPlace | 'gone' | 'unknown';
}

interface Binding {
  /** What the server said when this was settled. */
  notebook: string | null;
  document: OpenDocument;
  tracker?: CodeTracker;
  verdict?: string;
}

/** The one model of which document and cell each incident belongs to. Every view asks it. */
export class Places {
  readonly changed = new Signal<this, void>(this);

  private bindings = new Map<string, Binding>();
  private known = new Map<string, Place>();
  private texts = new Map<INotebookModel, CellText[]>();
  private timer: number | undefined;

  /** `singleDocument` is for Notebook 7, where each document has a page of its own. */
  constructor(
    private documents: Documents,
    private feed: Feed,
    readonly singleDocument: boolean
  ) {
    feed.changed.connect(this.review, this);
    documents.changed.connect(() => {
      this.forget();
      this.timer ??= window.setTimeout(() => this.review(), GATHER_MS);
    });
  }

  of(incident: Incident): Place {
    const place = this.known.get(incident.id) ?? this.work(incident);
    this.known.set(incident.id, place);
    return place;
  }

  /** Where it belongs, and whatever else lost its variables with it. */
  affected(incident: Incident): OpenDocument[] {
    const { document } = this.of(incident);
    return this.documents.all.filter(d => d === document || d.kernelIds.has(incident.kernel.id));
  }

  /** Whether this page should speak up about the incident. */
  concernsPage(incident: Incident): boolean {
    return !this.singleDocument || this.affected(incident).length > 0;
  }

  /** Equal for incidents of one document, whether or not it is open. */
  keyOf(incident: Incident): string {
    const { path } = this.of(incident);
    return path === null
      ? incident.kernel.id
      : `${!!incident.notebook_deleted}:${this.isOfConsole(incident)}:${path}`;
  }

  isOfConsole(incident: Incident): boolean {
    return !!incident.in_console || !!this.of(incident).document?.console;
  }

  private forget(): void {
    this.known.clear();
    this.texts.clear();
  }

  private review(): void {
    window.clearTimeout(this.timer);
    this.timer = undefined;
    this.forget();
    const { incidents } = this.feed;
    for (const id of this.bindings.keys()) {
      if (!this.feed.find(id)) {
        this.bindings.delete(id);
      }
    }
    // A tracker has to see each edit, also while nothing shows its incident.
    incidents.filter(incident => this.bind(incident)).forEach(incident => this.of(incident));
    this.changed.emit();
  }

  private work(incident: Incident): Place {
    const binding = this.bind(incident);
    if (!binding) {
      const { notebook } = incident;
      const path = notebook !== null && PLACEHOLDER_PATH.test(notebook) ? null : notebook;
      return { path, document: null, cell: incident.notebook_deleted ? 'gone' : 'unknown' };
    }
    const { document } = binding;
    return { path: document.path, document, cell: this.cellOf(incident, binding) };
  }

  /** Once made it lasts, so that a rename need not wait for the server to hear of it. */
  private bind(incident: Incident): Binding | undefined {
    const open = this.documents.all;
    const { id, notebook } = incident;
    const known = this.bindings.get(id);
    const isMistaken = incident.in_console && !known?.document.console;
    if (known && open.includes(known.document) && !incident.notebook_deleted && !isMistaken) {
      if (notebook === known.notebook || notebook === known.document.path) {
        known.notebook = notebook;
        return known;
      }
    }
    this.bindings.delete(id);
    if (incident.notebook_deleted) {
      return undefined;
    }
    const sender = this.senderOf(incident);
    if (
      sender &&
      !known &&
      (sender.path !== notebook || (sender.console && !incident.in_console))
    ) {
      // On a shared kernel, only this page knows for sure.
      this.feed.moveTo(id, sender.path, !!sender.console);
    }
    const isNameless = notebook === null || PLACEHOLDER_PATH.test(notebook);
    const document =
      sender ??
      open.find(each => each.path === notebook && isOfKind(each, incident)) ??
      (isNameless && !incident.cell
        ? only(open.filter(({ kernelIds }) => kernelIds.has(incident.kernel.id)))
        : undefined);
    if (document) {
      this.bindings.set(id, { notebook, document });
    }
    return this.bindings.get(id);
  }

  /** Copies of a notebook share cell ids, so the latest to send that cell counts. */
  private senderOf(incident: Incident): OpenDocument | undefined {
    const cellId = incident.cell?.id;
    if (!cellId || !this.feed.happenedHere(incident)) {
      return undefined;
    }
    const sentAt = ({ requests }: OpenDocument) => {
      const request = requests.latestOf(cellId);
      return request?.kernelId === incident.kernel.id ? request.sentAt : -1;
    };
    const senders = this.documents.all.filter(document => sentAt(document) >= 0);
    return senders.sort((a, b) => sentAt(b) - sentAt(a))[0];
  }

  private cellOf(incident: Incident, binding: Binding): Place['cell'] {
    const context = binding.document.notebook?.context;
    const ran = this.feed.wholeCellOf(incident);
    if (!context?.isReady || !ran) {
      return 'unknown';
    }
    const { model } = context;
    // Where the server keeps no source, this page may remember what it sent.
    const sent = ran.id ? binding.document.requests.latestOf(ran.id)?.code : undefined;
    const source = ran.source ?? (this.feed.happenedHere(incident) ? sent : null) ?? null;
    // The verdict on a thread's crash can move to another cell, or gain a line, as it is completed.
    const verdict = `${ran.id}:${ran.line}`;
    if (!binding.tracker || binding.verdict !== verdict) {
      binding.tracker = new CodeTracker({ ...ran, source }, model.nbformatMinor >= 5);
      binding.verdict = verdict;
    }
    const found = binding.tracker.find(this.textsOf(model));
    const cells = [...model.cells];
    const index = cells.findIndex(cell => cell.id === found?.id);
    const cell = cells[index];
    return found && cell ? { ...found, model: cell, position: index + 1 } : 'gone';
  }

  private textsOf(model: INotebookModel): CellText[] {
    const texts =
      this.texts.get(model) ??
      [...model.cells]
        .filter(cell => cell.type === 'code')
        .map(({ id, sharedModel }) => ({ id, source: sharedModel.getSource() }));
    this.texts.set(model, texts);
    return texts;
  }
}

/** Names such as "Console 1" are given again, so a console must have had the kernel too. */
function isOfKind(document: OpenDocument, { in_console, kernel, notebook }: Incident): boolean {
  const isConsoles = !!in_console || !notebook?.endsWith('.ipynb');
  return document.console ? isConsoles && document.kernelIds.has(kernel.id) : !in_console;
}

export function cellIn({ cell }: Place): CellPlace | null {
  return typeof cell === 'string' ? null : cell;
}
