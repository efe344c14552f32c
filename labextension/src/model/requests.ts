import type { ISessionContext } from '@jupyterlab/apputils';
import { type Kernel, KernelMessage } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

const MOST_CELLS = 2000;

export interface CellRequest {
  /** Of the message. */
  id: string;
  cellId: string;
  code: string;
  kernelId: string;
  sentAt: number;
  /** The kernel's announcement of it was heard, and so its output will be. */
  isHeard: boolean;
}

/** The cells that one document has sent to its kernels since the page was loaded. */
export class Requests {
  /** A message in answer to a request that JupyterLab forgot when the kernel restarted. */
  readonly lateAnswer = new Signal<this, [CellRequest, KernelMessage.IMessage]>(this);
  /** The kernel died with these unanswered, oldest first. */
  readonly orphaned = new Signal<this, CellRequest[]>(this);

  private latest = new Map<string, CellRequest>();
  private waiting = new Map<string, CellRequest>();
  private orphans = new Map<string, CellRequest>();

  constructor(session: ISessionContext) {
    const listen = () => session.session?.kernel?.anyMessage.connect(this.onMessage, this);
    session.kernelChanged.connect(listen);
    session.statusChanged.connect((_, status) => {
      if (status === 'autorestarting' && this.waiting.size > 0) {
        [this.orphans, this.waiting] = [this.waiting, new Map<string, CellRequest>()];
        this.orphaned.emit([...this.orphans.values()]);
      } else if (status === 'idle' || status === 'dead') {
        this.forgetEarlierKernels(session);
      }
    });
    listen();
  }

  latestOf(cellId: string): CellRequest | undefined {
    return this.latest.get(cellId);
  }

  private onMessage(kernel: Kernel.IKernelConnection, { msg, direction }: Kernel.IAnyMessageArgs) {
    const { cellId } = msg.metadata;
    if (direction === 'send' && msg.header.msg_type === 'execute_request') {
      if (typeof cellId === 'string') {
        const { code } = (msg as KernelMessage.IExecuteRequestMsg).content;
        const sentAt = performance.now();
        this.remember({
          id: msg.header.msg_id,
          cellId,
          code,
          kernelId: kernel.id,
          sentAt,
          isHeard: false
        });
      }
      return;
    }
    const id = 'msg_id' in msg.parent_header ? msg.parent_header.msg_id : '';
    const orphan = this.orphans.get(id);
    if (KernelMessage.isExecuteReplyMsg(msg)) {
      // One that is answered also ends those before it, which a restart on request has dropped.
      for (const [earlier] of this.waiting.has(id) ? this.waiting : []) {
        this.waiting.delete(earlier);
        if (earlier === id) {
          break;
        }
      }
    }
    const request = orphan ?? this.waiting.get(id);
    if (request) {
      request.isHeard ||= KernelMessage.isExecuteInputMsg(msg);
    }
    if (orphan) {
      this.lateAnswer.emit([orphan, msg]);
    }
  }

  private remember(request: CellRequest): void {
    this.latest.delete(request.cellId);
    this.latest.set(request.cellId, request);
    this.waiting.set(request.id, request);
    for (const known of [this.latest, this.waiting]) {
      if (known.size > MOST_CELLS) {
        known.delete(known.keys().next().value ?? '');
      }
    }
  }

  private forgetEarlierKernels({ session }: ISessionContext): void {
    for (const [id, { kernelId }] of this.waiting) {
      if (kernelId !== session?.kernel?.id) {
        this.waiting.delete(id);
      }
    }
  }
}
