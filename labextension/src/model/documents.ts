import type { ISessionContext } from '@jupyterlab/apputils';
import type { ConsolePanel, IConsoleTracker } from '@jupyterlab/console';
import { PathExt } from '@jupyterlab/coreutils';
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import { Requests } from './requests';

/** JupyterLab starts a session under a random name, and a console's keeps that name. */
export const PLACEHOLDER_PATH = /(^|\/|-)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/** A notebook or a console. All views of one notebook are one document. */
export class OpenDocument {
  readonly requests: Requests;
  /** A dead kernel leaves its session, yet its incident still belongs there. */
  readonly kernelIds = new Set<string>();
  readonly notebooks = new Set<NotebookPanel>();
  console: ConsolePanel | null = null;

  constructor(readonly session: ISessionContext) {
    this.requests = new Requests(session);
  }

  get notebook(): NotebookPanel | null {
    return [...this.notebooks][0] ?? null;
  }

  /** As the server names it. A console of a notebook has the notebook's path. */
  get path(): string {
    const { name, path } = this.session;
    const hasOwnName = this.console && name && PLACEHOLDER_PATH.test(path);
    return hasOwnName ? PathExt.join(PathExt.dirname(path), PathExt.basename(name)) : path;
  }

  get hasWorkingKernel(): boolean {
    return ['idle', 'busy'].includes(this.session.session?.kernel?.status ?? '');
  }
}

/** The notebooks and consoles of this page. */
export class Documents {
  readonly added = new Signal<this, OpenDocument>(this);
  /** One was opened, closed, renamed, edited or brought to the front, or got another kernel. */
  readonly changed = new Signal<this, void>(this);
  /** Jupyter itself noticed that one's kernel is gone. */
  readonly kernelLost = new Signal<this, void>(this);

  /** The kernel with this id has been restarted or shut down, or has died. */
  readonly kernelEnded = new Signal<this, string>(this);

  private open = new Map<ISessionContext, OpenDocument>();

  constructor(
    private notebooks: INotebookTracker | null,
    consoles: IConsoleTracker | null
  ) {
    notebooks?.forEach(panel => this.addNotebook(panel));
    notebooks?.widgetAdded.connect((_, panel) => this.addNotebook(panel));
    notebooks?.currentChanged.connect(() => this.changed.emit());
    consoles?.forEach(panel => this.addConsole(panel));
    consoles?.widgetAdded.connect((_, panel) => this.addConsole(panel));
  }

  get all(): OpenDocument[] {
    return [...this.open.values()];
  }

  /** The notebook in front, or that last was. */
  get current(): OpenDocument | null {
    const session = this.notebooks?.currentWidget?.sessionContext;
    return (session && this.open.get(session)) ?? null;
  }

  private addNotebook(panel: NotebookPanel): void {
    const document = this.documentOf(panel.sessionContext);
    document.notebooks.add(panel);
    panel.disposed.connect(() => {
      document.notebooks.delete(panel);
      this.drop(document, document.notebooks.size === 0);
    });
    void panel.context.ready.then(() => {
      panel.context.model.contentChanged.connect(this.onEdited, this);
      this.changed.emit();
    });
  }

  private addConsole(panel: ConsolePanel): void {
    const document = this.documentOf(panel.sessionContext);
    document.console = panel;
    panel.disposed.connect(() => this.drop(document, true));
  }

  private onEdited(): void {
    this.changed.emit();
  }

  private drop(document: OpenDocument, isLastView: boolean): void {
    if (isLastView) {
      this.open.delete(document.session);
    }
    this.changed.emit();
  }

  private documentOf(session: ISessionContext): OpenDocument {
    const known = this.open.get(session);
    if (known) {
      return known;
    }
    const document = new OpenDocument(session);
    this.open.set(session, document);
    const update = () => {
      if (session.session?.kernel) {
        document.kernelIds.add(session.session.kernel.id);
      }
      this.changed.emit();
    };
    session.kernelChanged.connect((_, { oldValue }) => {
      if (oldValue) {
        this.kernelEnded.emit(oldValue.id);
      }
      update();
    });
    session.propertyChanged.connect(update);
    let wasWorking = false;
    session.statusChanged.connect((_, status) => {
      const kernel = session.session?.kernel;
      if (kernel && ['restarting', 'autorestarting', 'dead'].includes(status)) {
        this.kernelEnded.emit(kernel.id);
      }
      if (wasWorking !== (wasWorking = document.hasWorkingKernel)) {
        this.changed.emit();
      }
      if (status === 'autorestarting') {
        this.kernelLost.emit();
      }
    });
    this.added.emit(document);
    update();
    return document;
  }
}
