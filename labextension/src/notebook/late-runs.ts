import { type Cell, CodeCell } from '@jupyterlab/cells';
import { KernelMessage } from '@jupyterlab/services';

import type { Context } from '../context';
import { printable, shorten } from '../format';
import type { OpenDocument } from '../model/documents';
import type { CellRequest } from '../model/requests';
import { attempt } from '../notices/attempt';
import { Toast } from '../notices/toast';
import type { BegunRequests } from '../server/model';
import { kernelAnswers, runCells } from './cells';

const OUTPUTS = ['stream', 'display_data', 'execute_result', 'error'];
const LONGEST_QUOTE = 40;

type Describe = (count: number, quote: string) => string;

/**
 * Looks after the cells that were sent and not answered when a kernel died. JupyterLab forgets
 * them, yet the new kernel may get some and run them unseen. So their output is put where it
 * belongs, and the user is told which ran and which did not, as the server has seen it.
 */
export class LateRuns {
  private reviews = new Set<() => void>();

  constructor(
    private document: OpenDocument,
    private context: Context
  ) {
    document.requests.lateAnswer.connect((_, [request, message]) => this.show(request, message));
    document.requests.orphaned.connect(
      (_, requests) => void this.tellOf(requests).catch(console.warn)
    );
    context.places.changed.connect(() => this.reviews.forEach(review => review()));
  }

  private show(request: CellRequest, message: KernelMessage.IMessage): void {
    const model = this.cellOf(request)?.model;
    const type = message.header.msg_type;
    if (!model) {
      return;
    }
    if (OUTPUTS.includes(type)) {
      model.outputs.add({ ...message.content, output_type: type });
    } else if (KernelMessage.isClearOutputMsg(message)) {
      model.outputs.clear(message.content.wait);
    } else if (KernelMessage.isExecuteReplyMsg(message)) {
      model.executionCount = message.content.execution_count;
    }
  }

  private async tellOf(requests: CellRequest[]): Promise<void> {
    const { feed, trans } = this.context;
    const kernelId = requests[0]?.kernelId;
    // Requests are answered in order, so by then each has run or never will.
    if (!kernelId || !(await kernelAnswers(this.document.session))) {
      return;
    }
    const begun = await feed.api.begunRequests(kernelId);
    const late = requests.filter(({ id }) => begun.now.includes(id));
    const unseen = notAmong(begun, requests);
    const hasLostOutput = late.some(({ isHeard }) => !isHeard);
    this.tell(late, (count, quote) => {
      const ran = trans._n(
        'A cell ran on the new kernel, which began with no variables: %2',
        '%1 cells ran on the new kernel, which began with no variables. The first: %2',
        count,
        quote
      );
      return hasLostOutput ? `${ran}\n${trans.__('Output was lost.')}` : ran;
    });
    if (begun.complete) {
      const describe: Describe = (count, quote) =>
        trans._n(
          'A cell did not run, because the kernel had died: %2',
          '%1 cells did not run, because the kernel had died. The first: %2',
          count,
          quote
        );
      this.tell(unseen, describe, () => this.run(kernelId, unseen));
    } else {
      this.tell(unseen, (count, quote) =>
        trans._n(
          'The kernel died before it answered a cell, which may not have run: %2',
          'The kernel died before it answered %1 cells, which may not have run. The first: %2',
          count,
          quote
        )
      );
    }
  }

  /** The notice counts only the cells that have not been run again or deleted since. */
  private tell(requests: CellRequest[], describe: Describe, run?: () => Promise<void>): void {
    const { documents, trans } = this.context;
    const label = trans.__('Run now');
    const actions =
      run && this.document.notebook
        ? [{ label, callback: () => void attempt(label, run(), trans) }]
        : [];
    let toast: Toast | undefined;
    const review = () => {
      const cells = documents.all.includes(this.document) ? this.cellsOf(requests) : [];
      const [first] = cells;
      if (!first || toast?.isClosed) {
        toast?.dismiss();
        this.reviews.delete(review);
        return;
      }
      const line = first.model.sharedModel.getSource().trim().split('\n')[0] ?? '';
      const message = describe(cells.length, shorten(printable(line), LONGEST_QUOTE));
      toast ??= new Toast(message, 'warning', actions);
      void toast.update(message, actions);
    };
    this.reviews.add(review);
    review();
  }

  /** The server is asked again, since nothing may ever run twice. */
  private async run(kernelId: string, requests: CellRequest[]): Promise<void> {
    const { notebook, session } = this.document;
    const isSameKernel = session.session?.kernel?.id === kernelId;
    const begun = isSameKernel ? await this.context.feed.api.begunRequests(kernelId) : null;
    if (notebook && !notebook.isDisposed) {
      void runCells(notebook, this.cellsOf(begun ? notAmong(begun, requests) : requests));
    }
  }

  private cellsOf(requests: CellRequest[]): CodeCell[] {
    return requests.flatMap(request => this.cellOf(request) ?? []);
  }

  /** Not if it has been run again since. */
  private cellOf(request: CellRequest): CodeCell | undefined {
    const { console, notebook, requests } = this.document;
    const cells: Iterable<Cell> = notebook?.content.widgets ?? console?.console.cells ?? [];
    const cell = [...cells].find(({ model }) => model.id === request.cellId);
    const isLatest = requests.latestOf(request.cellId) === request;
    return isLatest && cell instanceof CodeCell ? cell : undefined;
  }
}

function notAmong({ before, now }: BegunRequests, requests: CellRequest[]): CellRequest[] {
  const begun = new Set([...before, ...now]);
  return requests.filter(({ id, isHeard }) => !isHeard && !begun.has(id));
}
