/** The JSON of jupyter_kerneldoctor/model.py, as far as the page reads it. Sizes are bytes. */

export type Kind = 'death' | 'warning' | 'error' | 'worker' | 'hang';

export interface Clue {
  source: string;
  text: string;
}

export interface Fix {
  text: string;
  command: string | null;
  risk: string | null;
}

export interface Diagnosis {
  category: string;
  cause: string;
  confidence: 'confirmed' | 'likely' | 'unknown';
  summary: string;
  explanation: string;
  evidence: Clue[];
  fixes: Fix[];
  docs: string | null;
}

export interface FatalCell {
  id: string | null;
  execution_count: number | null;
  source: string | null;
  /** Counted from 1. */
  line: number | null;
}

export interface BriefMemory {
  peak: number | null;
  limit: number | null;
  limit_source: string | null;
  /** By everything that counts against the limit. */
  limit_used: number | null;
}

export interface Memory extends BriefMemory {
  timeline: { time: number; used: number; limit_used?: number | null }[];
  cells: { execution_count: number | null; start: number; end: number | null }[];
  variables: { name: string; type: string; size: number }[];
}

export interface Skipped {
  name: string;
  reason: string;
}

/** A cell that made, or may have changed, variables that did not come back. */
export interface SourceCell {
  id: string | null;
  execution_count: number | null;
  names: string[];
  code: string | null;
  finished: boolean;
}

export interface Rescue {
  state: 'available' | 'restored' | 'dropped' | 'none';
  reason: string | null;
  variables: Memory['variables'];
  count: number;
  size: number;
  restored_count: number;
  skipped: Skipped[];
  cells?: SourceCell[];
  restored_at?: string | null;
}

export interface Restored {
  restored: string[];
  skipped: Skipped[];
  cells?: SourceCell[];
  note: string | null;
}

export interface KernelCopy {
  incident: string | null;
  memory: number;
  count: number;
  size: number;
  restoring: { begun: number; name: string | null } | null;
}

/** An entry of the list: no bulky fields, and only the start of the cell's source. */
export interface Incident {
  id: string;
  time: string;
  kind: Kind;
  seen: boolean;
  count: number;
  gave_up: boolean;
  complete: boolean;
  fingerprint: string;
  kernel: { id: string; name: string | null; pid: number | null };
  notebook: string | null;
  notebook_deleted?: boolean;
  memory: BriefMemory;
  phase: 'executing' | 'startup' | 'idle' | 'unknown';
  diagnosis: Diagnosis;
  cell: FatalCell | null;
  rescue?: Rescue | null;
  worker?: { pid: number | null; command: string } | null;
  hang?: { state: 'stuck' | 'cleared' | 'ended' } | null;
}

export interface PythonFrame {
  file: string;
  line: number | null;
  function: string;
}

export interface NativeFrame {
  function: string | null;
  library: string | null;
  package: string | null;
}

interface Doer {
  doing: string;
  python_stack: PythonFrame[];
  native_stack: NativeFrame[];
}

export interface ThreadActivity extends Doer {
  name: string;
  role: 'cell' | 'user' | 'background';
}

export interface WorkerActivity extends Doer {
  pid: number;
  command: string;
}

export interface Activity {
  summary: string;
  note: string | null;
  cell: FatalCell | null;
  threads: ThreadActivity[];
  workers: WorkerActivity[];
}

export interface WholeIncident extends Incident {
  activity?: Activity | null;
  python_stack: PythonFrame[];
  native_stack: NativeFrame[];
  native_stack_note: string | null;
  memory: Memory;
  output: { stderr: string; stdout: string };
  history: { cells: { source: string }[] };
  reproducer?: { script: string; note: string } | null;
}

export interface RunningCell {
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
