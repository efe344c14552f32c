// Generated from model.py by labextension/scripts/generate_types.py. Do not edit.
export type BulkyField = 'activity' | 'changes' | 'history' | 'native_stack' | 'output' | 'python_stack' | 'reproducer' | 'runtime' | 'runtime_copies';
export type BulkyMemoryField = 'cells' | 'neighbours' | 'timeline' | 'variables';
export interface Incident {
  id: string;
  time: string;
  kind: 'death' | 'warning' | 'error' | 'worker' | 'hang' | 'shutdown';
  kernel: KernelRef;
  diagnosis: Diagnosis;
  schema: number;
  seen: boolean;
  count: number;
  gave_up: boolean;
  complete: boolean;
  fingerprint: string;
  times_this_week: number;
  notebook: string | null;
  phase: 'executing' | 'startup' | 'idle' | 'unknown';
  exit: Exit;
  cell: Cell | null;
  python_stack: Array<PythonFrame>;
  native_stack: Array<NativeFrame>;
  native_stack_note: string | null;
  culprit: Culprit | null;
  runtime_copies: Array<Library>;
  runtime: Runtime;
  memory: Memory;
  output: Output;
  history: History;
  origin?: Origin | null;
  notebook_deleted?: boolean;
  arguments?: Array<Argument>;
  changes?: Array<Change>;
  rescue?: Rescue | null;
  kernel_ended?: boolean;
  worker?: Worker | null;
  hang?: Hang | null;
  activity?: Activity | null;
  proven_fix?: Fix | null;
  reproducer?: Reproducer | null;
  caller?: Culprit | null;
  in_console?: boolean;
}
export interface KernelRef {
  id: string;
  name: string | null;
  pid: number | null;
}
export interface Diagnosis {
  category: 'out-of-memory' | 'gpu-memory' | 'gpu-failure' | 'runtime-conflict' | 'binary-mismatch' | 'missing-library' | 'cpu-instruction' | 'arithmetic-fault' | 'memory-fault' | 'stack-overflow' | 'failed-assertion' | 'no-display' | 'resource-limit' | 'fork-safety' | 'exit-call' | 'killed' | 'startup-environment' | 'hang' | 'unknown';
  cause: string;
  confidence: 'confirmed' | 'likely' | 'unknown';
  summary: string;
  explanation: string;
  evidence: Array<Clue>;
  fixes: Array<Fix>;
  docs: string | null;
}
export interface Clue {
  source: string;
  text: string;
}
export interface Fix {
  text: string;
  command: string | null;
  risk: string | null;
}
export interface Exit {
  code: number | null;
  signal: string | null;
}
export interface Cell {
  id: string | null;
  execution_count: number | null;
  source: string | null;
  line: number | null;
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
export interface Culprit {
  package: string | null;
  version: string | null;
  library: string | null;
  function: string | null;
}
export interface Library {
  path: string;
  package: string | null;
  version: string | null;
  installer: 'pip' | 'conda' | null;
}
export interface Runtime {
  os: 'linux' | 'macos' | 'windows' | null;
  os_version: string | null;
  machine: string | null;
  language: string | null;
  interpreter: string | null;
  version: string | null;
  prefix: string | null;
  installer: 'pip' | 'conda' | null;
  cwd: string | null;
  import_path: Array<string>;
  needs_uv?: boolean;
  image?: string | null;
  variable_names?: Array<string>;
  conda?: string | null;
  uv?: string | null;
  project?: Project | null;
  restriction?: 'read-only' | 'sealed' | 'system' | 'colab' | null;
  is_in_home?: boolean;
}
export interface Project {
  tool: 'uv' | 'poetry' | 'pixi';
  program: string;
  manifest: string;
  environment: string | null;
}
export interface Memory {
  peak: number | null;
  limit: number | null;
  limit_source: 'cgroup-v2' | 'cgroup-v1' | 'MEM_LIMIT' | 'RLIMIT_AS' | 'RLIMIT_DATA' | 'host' | 'commit' | null;
  limit_used: number | null;
  gpu_used: number | null;
  gpu_limit: number | null;
  growth: Growth | null;
  timeline: Array<Sample>;
  cells: Array<CellMemory>;
  variables: Array<Variable>;
  neighbours: Array<Neighbour>;
  worker?: WorkerMemory | null;
  asked?: number | null;
}
export interface Growth {
  pattern: 'one-allocation' | 'steady' | 'each-run';
  amount: number;
  rate: number | null;
  seconds: number | null;
  runs: number | null;
}
export interface Sample {
  time: number;
  used: number;
  limit_used?: number | null;
}
export interface CellMemory {
  execution_count: number | null;
  id: string | null;
  start: number;
  end: number | null;
  growth: number | null;
  peak: number | null;
  used_after?: number | null;
}
export interface Variable {
  name: string;
  type: string;
  size: number;
}
export interface Neighbour {
  kernel_id: string;
  notebook: string | null;
  used: number;
  idle_seconds: number | null;
}
export interface WorkerMemory {
  pid: number;
  name: string | null;
  used: number;
  count: number;
}
export interface Output {
  stderr: string;
  stdout: string;
  parts: Array<OutputPart>;
}
export interface OutputPart {
  stream: 'stderr' | 'stdout';
  start: number;
  execution_count: number | null;
}
export interface History {
  cells: Array<RanCell>;
  dropped: number;
  withheld: boolean;
}
export interface RanCell {
  execution_count: number | null;
  source: string;
  failed: boolean;
  interrupted: boolean;
  cut: boolean;
  stopped_at?: number | null;
  id?: string | null;
}
export interface Origin {
  kind: 'thread' | 'callback';
  running: number | null;
}
export interface Argument {
  name: string;
  type: string;
  shape: Array<number> | null;
  dtype: string | null;
  size: number | null;
}
export interface Change {
  package: string;
  version: string | null;
  seconds_before: number;
  since_start: boolean;
  previous: string | null;
  has_worked_before: boolean;
  is_involved: boolean;
}
export interface Rescue {
  state: 'available' | 'restored' | 'dropped' | 'none';
  reason: string | null;
  variables: Array<Variable>;
  count: number;
  size: number;
  restored_count: number;
  skipped: Array<Skipped>;
  cells?: Array<SourceCell>;
  restored_at?: string | null;
  save?: string | null;
  saving?: boolean;
  saved_count?: number;
  saved_size?: number;
  expires?: number | null;
  is_from_before?: boolean;
  reset?: Array<string>;
  restored_into?: string | null;
}
export interface Skipped {
  name: string;
  reason: string;
  cell: Cell | null;
  held?: boolean;
  part_of?: string | null;
}
export interface SourceCell {
  id: string | null;
  execution_count: number | null;
  names: Array<string>;
  code: string | null;
  finished: boolean;
}
export interface Worker {
  pid: number | null;
  command: string;
}
export interface Hang {
  state: 'stuck' | 'cleared' | 'ended';
  seconds: number | null;
}
export interface Activity {
  state: 'busy' | 'idle' | 'starting';
  seconds: number;
  summary: string;
  cell: Cell | null;
  threads: Array<ThreadActivity>;
  workers: Array<WorkerActivity>;
  note: string | null;
}
export interface ThreadActivity {
  name: string;
  id: number | null;
  doing: string;
  role: 'cell' | 'user' | 'background';
  python_stack: Array<PythonFrame>;
  native_stack: Array<NativeFrame>;
  state: 'computing' | 'lock' | 'gil' | 'thread' | 'sleep' | 'child' | 'pipe' | 'full-pipe' | 'socket' | 'file' | 'events' | 'input' | 'debugger' | 'disk' | 'swap' | 'stopped' | 'unknown';
}
export interface WorkerActivity {
  pid: number;
  command: string;
  doing: string;
  python_stack: Array<PythonFrame>;
  native_stack: Array<NativeFrame>;
  state: 'computing' | 'lock' | 'gil' | 'thread' | 'sleep' | 'child' | 'pipe' | 'full-pipe' | 'socket' | 'file' | 'events' | 'input' | 'debugger' | 'disk' | 'swap' | 'stopped' | 'unknown';
}
export interface Reproducer {
  script: string;
  note: string;
  deaths: number;
  runs: number;
}
