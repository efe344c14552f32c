import { ILabShell, ILayoutRestorer, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { IConsoleTracker } from '@jupyterlab/console';
import { INotebookTracker, type NotebookPanel } from '@jupyterlab/notebook';
import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { ITranslator, nullTranslator } from '@jupyterlab/translation';

import { addCommands } from './commands';
import type { Context } from './context';
import { catchFallingFocus } from './focus';
import { CommandIDs, PLUGIN_ID } from './ids';
import { Documents, type OpenDocument } from './model/documents';
import { LiveKernels } from './model/live';
import { Places } from './model/places';
import { goToCellIfHere } from './notebook/going';
import { LateRuns } from './notebook/late-runs';
import { CellMarker } from './notebook/marks';
import { OtherTabs } from './notebook/other-tabs';
import { DeathNotices } from './notices/deaths';
import { LivingNotices } from './notices/living';
import { StockDialogCloser } from './notices/stock-dialog';
import { DoctorPanel } from './panel/panel';
import { Restores } from './rescue/restores';
import { Api } from './server/api';
import { Feed } from './server/feed';
import { Settings } from './settings';

const plugin: JupyterFrontEndPlugin<void> = {
  id: PLUGIN_ID,
  description: 'Tells you why your kernel died: the cause, the cell and the fix.',
  autoStart: true,
  optional: [
    INotebookTracker,
    IConsoleTracker,
    ILabShell,
    ILayoutRestorer,
    ICommandPalette,
    ISettingRegistry,
    ITranslator
  ],
  activate: (
    app,
    notebooks: INotebookTracker | null,
    consoles: IConsoleTracker | null,
    labShell: ILabShell | null,
    restorer: ILayoutRestorer | null,
    palette: ICommandPalette | null,
    registry: ISettingRegistry | null,
    translator: ITranslator | null
  ) => {
    translator ??= nullTranslator;
    const trans = translator.load('jupyter_kerneldoctor');
    const documents = new Documents(notebooks, consoles);
    const feed = new Feed(new Api(app.serviceManager.serverSettings));
    const settings = new Settings();
    const live = new LiveKernels(feed.api);
    const places = new Places(documents, feed, labShell === null);
    const restores = new Restores(feed.api);
    restores.changed.connect(() => places.changed.emit());
    const otherTabs = new OtherTabs(app.serviceManager.serverSettings.baseUrl);
    const context: Context = {
      app,
      documents,
      feed,
      live,
      otherTabs,
      places,
      restores,
      settings,
      trans
    };

    const panel = new DoctorPanel(context);
    if (!labShell) {
      // Notebook 7 has no sidebar tabs: it lists the panel by label in the View menu.
      panel.title.label = trans.__('Kernel Doctor');
    }
    app.shell.add(panel, 'left', { rank: 250, type: 'Kernel Doctor' });
    restorer?.add(panel, panel.id);
    catchFallingFocus(app, panel);

    addCommands(context, panel);
    for (const command of Object.values(CommandIDs)) {
      palette?.addItem({ command, category: trans.__('Kernel Doctor') });
    }

    new DeathNotices(context);
    new LivingNotices(context);
    new StockDialogCloser(context, translator.load('jupyterlab'));
    const mark = (notebook: NotebookPanel) =>
      void notebook.context.ready.then(
        () => notebook.isDisposed || new CellMarker(notebook, context)
      );
    notebooks?.forEach(mark);
    notebooks?.widgetAdded.connect((_, notebook) => mark(notebook));
    const adopt = (document: OpenDocument) => new LateRuns(document, context);
    documents.all.forEach(adopt);
    documents.added.connect((_, document) => adopt(document));

    // This serves where a proxy or an authorizer keeps events from the page.
    documents.kernelLost.connect(() => void feed.refresh());
    // Toasts sent before the page is up are never drawn.
    void app.restored.then(async () => {
      await settings.load(registry);
      await feed.start();
      // Notebook 7 opens its notebook only after this.
      const openToOtherTabs = () => otherTabs.open(id => goToCellIfHere(id, context));
      notebooks?.widgetAdded.connect(openToOtherTabs);
      openToOtherTabs();
    });
  }
};

export default plugin;
