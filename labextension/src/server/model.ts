/** The JSON that the server's routes answer with. Sizes are bytes. */

import type {
  BulkyField,
  BulkyMemoryField,
  Diagnosis,
  Fix,
  Incident as WholeIncident,
  Memory,
  Skipped,
  SourceCell
} from './generated';

export type * from './generated';
export type { WholeIncident };

export type BriefMemory = Omit<Memory, BulkyMemoryField>;

export interface Restored {
  restored: string[];
  skipped: Skipped[];
  cells: SourceCell[];
  reset: string[];
  count: number;
  restored_count: number;
  note: string | null;
}

export interface KernelCopy {
  incident: string | null;
  count: number;
  size: number;
  restoring: { begun: number; name: string | null; written: number | null } | null;
}

/** An entry of the list has no bulky fields, and only the start of the cell's source. */
export type Incident = Omit<WholeIncident, BulkyField | 'memory'> & { memory: BriefMemory };

export interface RunningCell {
  id: string | null;
  execution_count: number | null;
  growth: number | null;
}

export interface LiveKernel {
  id: string;
  name: string;
  notebook: string | null;
  pid: number | null;
  cell: RunningCell | null;
  copy?: KernelCopy | null;
  /** A save that is being made because memory is running out. */
  saving?: { paused: boolean; written: number; size: number; crashed: boolean } | null;
  watch: 'full' | 'basic' | 'none';
  watch_reason?: string | null;
  state: 'starting' | 'busy' | 'idle' | 'dead' | null;
  memory: {
    used: number | null;
    limit: number | null;
    limit_used: number | null;
    gpu_used: number | null;
    gpu_limit: number | null;
  };
}

export interface Status {
  kernels: LiveKernel[];
  memory_guard: boolean;
  trials: (Pick<Trials, 'state' | 'progress'> & { incident: string; goal: Goal }) | null;
}

/** The ids of the requests that a kernel has begun, in this life and in the last few. */
export interface BegunRequests {
  now: string[];
  before: string[];
  /** Otherwise it may have begun others too. */
  complete: boolean;
}

export interface Explanation {
  diagnosis: Diagnosis;
  others: Diagnosis[];
}

export interface IncidentEvent {
  action: 'created' | 'updated' | 'deleted';
  id: string;
}

export type Goal = 'minimize' | 'find-fix';

export interface Question {
  number: number;
  text: string;
  code: { source: string }[];
  notes: string[];
}

export interface Trial {
  change: string;
  outcome: 'fixed' | 'error' | 'same';
  detail: string;
}

export interface Trials {
  state: 'running' | 'asking' | 'done' | 'failed' | 'cancelled' | null;
  question: Question | null;
  progress: string | null;
  trials: Trial[];
  result: {
    summary?: string;
    skipped?: { change: string; reason: string }[];
    fix?: Fix | null;
  } | null;
  message: string | null;
}
