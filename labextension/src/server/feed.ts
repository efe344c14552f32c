import { Signal } from '@lumino/signaling';

import { type Api, type Failure, failureOf } from './api';
import { subscribe } from './events';
import type { Cell, Incident, IncidentEvent, WholeIncident } from './model';

export type Availability = 'loading' | 'ready' | Failure;

/** The list cuts a cell's source to this many characters. */
const LISTED_SOURCE = 500;

/** The page's copy of the server's incidents, kept current by events and never by polling. */
export class Feed {
  readonly changed = new Signal<this, void>(this);

  availability: Availability = 'loading';
  /** Newest first. An incident that changes is replaced by a new object. */
  incidents: readonly Incident[] = [];

  private knownAtLoad: Set<string> | null = null;
  private witnessed = new Set<string>();
  private wholeCells = new Map<string, Cell | null>();
  private loading = new Map<string, Promise<void>>();
  private queue = Promise.resolve();

  constructor(readonly api: Api) {}

  start(): Promise<void> {
    const refresh = () => void this.refresh();
    subscribe(this.api.settings, {
      connectionChanged: refresh,
      received: event => this.receive(event)
    });
    // A sleeping laptop's socket can be dead for minutes before the browser closes it.
    window.addEventListener('online', refresh);
    document.addEventListener('visibilitychange', () => document.hidden || refresh());
    return this.refresh();
  }

  find(id: string): Incident | undefined {
    return this.incidents.find(incident => incident.id === id);
  }

  predatesPage(incident: Incident): boolean {
    return this.knownAtLoad?.has(incident.id) ?? true;
  }

  /** The page was open at the time, so what it has sent to kernels bears on it. */
  happenedHere(incident: Incident): boolean {
    return this.witnessed.has(incident.id);
  }

  /** With all of its source. Null for now if that has to be fetched; `changed` then follows. */
  wholeCellOf(incident: Incident): Cell | null {
    if ((incident.cell?.source?.length ?? 0) < LISTED_SOURCE) {
      return incident.cell;
    }
    void this.loadWholeCell(incident);
    return this.wholeCells.get(incident.id) ?? null;
  }

  loadWholeCell({ id }: Incident): Promise<void> {
    if (!this.wholeCells.has(id) && !this.loading.has(id)) {
      const load = this.inTurn(async () => this.put(await this.api.incident(id)));
      this.loading.set(id, load.catch(console.warn));
    }
    return this.loading.get(id) ?? Promise.resolve();
  }

  refresh(): Promise<void> {
    return this.inTurn(async () => {
      try {
        this.incidents = await this.api.incidents();
        this.knownAtLoad ??= new Set(this.incidents.map(incident => incident.id));
        this.loading.clear();
        this.availability = 'ready';
      } catch (error) {
        this.availability = failureOf(error);
      }
      this.changed.emit();
    });
  }

  /** Failing is harmless, and usual for a user with read-only access: the mark just stays. */
  markSeen(incidents: readonly Incident[]): void {
    for (const { id } of incidents.filter(incident => !incident.seen)) {
      this.inTurn(async () => this.put(await this.api.change(id, { seen: true }))).catch(
        console.warn
      );
    }
  }

  moveTo(id: string, notebook: string, isConsole: boolean): void {
    const changes = { notebook, in_console: isConsole };
    this.inTurn(async () => this.put(await this.api.change(id, changes))).catch(console.warn);
  }

  delete(id: string, discardVariables: boolean): Promise<void> {
    return this.inTurn(async () => {
      await this.api.delete(id, discardVariables);
      this.drop(id);
    });
  }

  private receive({ action, id }: IncidentEvent): void {
    this.inTurn(async () => {
      if (action === 'deleted') {
        return this.drop(id);
      }
      const incident = await this.api.incident(id);
      if (action === 'created') {
        this.witnessed.add(id);
      }
      this.put(incident);
    }).catch(() => this.refresh());
  }

  private put(incident: WholeIncident): void {
    this.wholeCells.set(incident.id, incident.cell);
    this.incidents = this.find(incident.id)
      ? this.incidents.map(known => (known.id === incident.id ? incident : known))
      : [incident, ...this.incidents].sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
    this.changed.emit();
  }

  private drop(id: string): void {
    this.wholeCells.delete(id);
    this.incidents = this.incidents.filter(incident => incident.id !== id);
    this.changed.emit();
  }

  /** One request at a time, so that a slow answer cannot overwrite a newer one. */
  private inTurn(task: () => Promise<void>): Promise<void> {
    const done = this.queue.then(task);
    this.queue = done.catch(() => undefined);
    return done;
  }
}
