import { Poll } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { type Api, type Failure, failureOf } from '../server/api';
import type { Incident, LiveKernel, RunningCell, Status } from '../server/model';

const POLL_MS = 2000;

/** The live kernels, asked for only while something on the page shows them. */
export class LiveKernels {
  readonly changed = new Signal<this, void>(this);

  kernels: readonly LiveKernel[] | null = null;
  trials: Status['trials'] = null;
  failure: Failure | null = null;

  private poll: Poll | null = null;
  private users = 0;
  private asked = 0;

  constructor(private api: Api) {}

  /** Keeps them current until the function that it returns is called. */
  keepCurrent(): () => void {
    this.users++;
    this.poll ??= new Poll({
      name: 'kerneldoctor:status',
      factory: () => this.refresh(),
      frequency: { interval: POLL_MS, backoff: false },
      standby: 'when-hidden'
    });
    return () => {
      if (--this.users === 0) {
        this.poll?.dispose();
        this.poll = this.kernels = this.trials = null;
      }
    };
  }

  async refresh(): Promise<void> {
    const turn = ++this.asked;
    const answer = await this.api.status().catch(failureOf);
    if (turn === this.asked || this.kernels === null) {
      [this.kernels, this.trials, this.failure] =
        typeof answer === 'string' ? [null, null, answer] : [answer.kernels, answer.trials, null];
      this.changed.emit();
    }
  }

  /** The run that an incident is about, if it is still going on. */
  runOf(incident: Incident, kernels = this.kernels): RunningCell | null {
    const { cell, kernel } = incident;
    const live = kernels?.find(({ id, pid }) => id === kernel.id && pid === kernel.pid);
    return cell && live?.cell?.execution_count === cell.execution_count ? live.cell : null;
  }
}
