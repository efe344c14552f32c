import { Signal } from '@lumino/signaling';

import type { Api } from '../server/api';
import type { KernelCopy, LiveKernel } from '../server/model';

const PROGRESS_MS = 400;

/** What this page knows of rescues beyond their incidents: those under way, and the guard. */
export class Restores {
  readonly changed = new Signal<this, void>(this);

  private underWay = new Map<string, KernelCopy | null>();
  private guard: boolean | null = null;
  private hasAskedForGuard = false;

  constructor(private api: Api) {}

  isUnderWay(kernelId: string): boolean {
    return this.underWay.has(kernelId);
  }

  progressOf(kernelId: string): KernelCopy | null {
    return this.underWay.get(kernelId) ?? null;
  }

  /** An incident's variables may go to another kernel than the one that died. */
  async follow<T>(kernelId: string, incidentId: string | null, work: () => Promise<T>): Promise<T> {
    const tell = (copy: KernelCopy | null) => {
      this.underWay.set(kernelId, copy);
      this.changed.emit();
    };
    const look = async () => {
      const kernels = await this.api.kernels().catch(() => []);
      if (this.isUnderWay(kernelId)) {
        const isOurs = ({ copy, id }: LiveKernel) =>
          copy?.restoring && (incidentId ? copy.incident === incidentId : id === kernelId);
        tell(kernels.find(isOurs)?.copy ?? null);
        timer = window.setTimeout(() => void look(), PROGRESS_MS);
      }
    };
    let timer = window.setTimeout(() => void look(), PROGRESS_MS);
    tell(null);
    try {
      return await work();
    } finally {
      window.clearTimeout(timer);
      this.underWay.delete(kernelId);
      this.changed.emit();
    }
  }

  /** Null for now if that has to be fetched; `changed` then follows. */
  get hasGuard(): boolean | null {
    if (!this.hasAskedForGuard) {
      this.hasAskedForGuard = true;
      this.api.hasMemoryGuard().then(isOn => this.setGuard(isOn), console.warn);
    }
    return this.guard;
  }

  async switchGuard(isOn: boolean): Promise<void> {
    await this.api.setMemoryGuard(isOn);
    this.setGuard(isOn);
  }

  private setGuard(isOn: boolean): void {
    this.guard = isOn;
    this.changed.emit();
  }
}
