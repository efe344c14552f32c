import { Dialog, Notification, showDialog } from '@jupyterlab/apputils';

import { copyText } from './clipboard';
import type { Context } from './context';
import { CommandIDs } from './ids';
import { documentName, summaryOf } from './model/naming';
import { canGoToCell, goToCell } from './notebook/going';
import { attempt } from './notices/attempt';
import type { DoctorPanel } from './panel/panel';
import type { View } from './panel/view';
import { restartAndKeep, restore, restoreHeldBack } from './rescue/actions';
import { confirmAndDiscard, discardWords, savedIn } from './rescue/discarding';
import { heldIn, keptFor } from './rescue/offers';
import type { Incident } from './server/model';

const BRIEFLY = { autoClose: 5000 };

export function addCommands(context: Context, panel: DoctorPanel): void {
  const { app, documents, feed, places, restores, trans } = context;

  const show = (view: View) => {
    panel.navigate(view);
    app.shell.activateById(panel.id);
    // The palette closes after this, and hands the focus back to where it was.
    window.setTimeout(() => panel.activate());
  };

  /** Of the notebook in front, or else of all. */
  const latestDeath = (): Incident | undefined => {
    const deaths = feed.incidents.filter(incident => incident.kind === 'death');
    const { current } = documents;
    return deaths.find(death => current && places.affected(death).includes(current)) ?? deaths[0];
  };
  const inFront = () =>
    documents.all.find(each => each.console && each.console === app.shell.currentWidget) ??
    documents.current;
  const choose = ({ id }: { id?: unknown }): Incident | undefined =>
    typeof id === 'string' ? feed.find(id) : (panel.openIncident ?? latestDeath());

  const addIncidentCommand = (
    command: string,
    label: string,
    run: (incident: Incident) => Promise<void>,
    suits: (incident: Incident) => boolean = () => true
  ) =>
    app.commands.addCommand(command, {
      label,
      isEnabled: args => {
        const incident = choose(args);
        return !!incident && suits(incident);
      },
      execute: args => {
        const incident = choose(args);
        return incident && attempt(label, run(incident), trans);
      }
    });

  app.commands.addCommand(CommandIDs.open, {
    label: trans.__('Show Kernel Doctor'),
    execute: () => show({ name: 'overview' })
  });
  app.commands.addCommand(CommandIDs.showIncident, {
    label: trans.__('Why Did My Kernel Die?'),
    execute: args => {
      const incident = 'id' in args ? choose(args) : latestDeath();
      show(incident ? { name: 'incident', id: incident.id } : { name: 'overview' });
    }
  });
  const chooseKernel = ({ kernelId }: { kernelId?: unknown }) =>
    typeof kernelId === 'string' ? kernelId : inFront()?.session.session?.kernel?.id;
  app.commands.addCommand(CommandIDs.showActivity, {
    label: trans.__('What Is the Kernel Doing?'),
    isEnabled: args => !!chooseKernel(args),
    execute: args => {
      const kernelId = chooseKernel(args);
      return kernelId && show({ name: 'activity', kernelId, asked: Date.now() });
    }
  });
  app.commands.addCommand(CommandIDs.explainLog, {
    label: trans.__('Explain a Pasted Log…'),
    execute: () => show({ name: 'explain' })
  });
  app.commands.addCommand(CommandIDs.markAllSeen, {
    label: trans.__('Mark All Incidents as Seen'),
    isEnabled: () => feed.incidents.some(incident => !incident.seen),
    execute: () => feed.markSeen(feed.incidents)
  });
  addIncidentCommand(
    CommandIDs.goToCell,
    trans.__('Go to the Cell Where the Kernel Died'),
    incident => goToCell(incident, context),
    incident => canGoToCell(incident, context)
  );
  const withSave = (incident: Incident) =>
    incident.rescue?.save ? incident : keptFor(incident, context);
  addIncidentCommand(
    CommandIDs.restoreVariables,
    trans.__('Restore Variables from the Crash'),
    incident => restore(withSave(incident) ?? incident, context),
    incident => !!withSave(incident)
  );
  addIncidentCommand(
    CommandIDs.restoreHeldBack,
    trans.__('Restore the Variables That Were Held Back…'),
    incident => restoreHeldBack(incident, context),
    incident => heldIn(incident).length > 0
  );
  addIncidentCommand(
    CommandIDs.discardVariables,
    trans.__('Discard the Saved Variables…'),
    async incident => {
      const { id, rescue } = withSave(incident) ?? incident;
      if (rescue) {
        await confirmAndDiscard(savedIn(rescue), () => feed.api.discard(id), context);
      }
    },
    incident => !!withSave(incident)
  );
  const restartLabel = trans.__('Restart and Keep Variables');
  app.commands.addCommand(CommandIDs.restartAndKeep, {
    label: restartLabel,
    isEnabled: () => !!inFront()?.session.session?.kernel,
    execute: () => {
      const document = inFront();
      return document && attempt(restartLabel, restartAndKeep(document.session, context), trans);
    }
  });
  const addGuardCommand = (command: string, isOn: boolean, label: string, words: string) =>
    app.commands.addCommand(command, {
      label,
      execute: () =>
        attempt(
          label,
          restores.switchGuard(isOn).then(() => void Notification.success(words, BRIEFLY)),
          trans
        )
    });
  addGuardCommand(
    CommandIDs.turnOnGuard,
    true,
    trans.__('Turn On the Memory Guard'),
    trans.__('From now on, a cell is interrupted just before memory runs out.')
  );
  addGuardCommand(
    CommandIDs.turnOffGuard,
    false,
    trans.__('Turn Off the Memory Guard'),
    trans.__('From now on, no cell is interrupted for lack of memory.')
  );
  addIncidentCommand(CommandIDs.copyReport, trans.__('Copy the Bug Report'), async ({ id }) => {
    await copyText(await feed.api.report(id));
    Notification.success(trans.__('Bug report copied. Read it before you share it.'), BRIEFLY);
  });
  addIncidentCommand(
    CommandIDs.downloadScript,
    trans.__('Download the Cells as a Script'),
    async ({ id }) => download(await feed.api.script(id), `kernel-crash-${id}.py`)
  );
  addIncidentCommand(CommandIDs.deleteIncident, trans.__('Delete the Incident…'), incident =>
    confirmAndDelete(incident, context)
  );
}

async function confirmAndDelete(incident: Incident, context: Context): Promise<void> {
  const { feed, trans } = context;
  const kept = incident.rescue?.save ? savedIn(incident.rescue) : null;
  const words = trans.__(
    '%1: %2 Its diagnosis and captured output are removed. The notebook is not changed.',
    documentName(incident, context),
    summaryOf(incident, context)
  );
  const label = kept ? trans.__('Delete and Discard Variables') : trans.__('Delete');
  const { button } = await showDialog({
    title: kept
      ? trans.__('Delete this incident and discard its variables?')
      : trans.__('Delete this incident?'),
    body: kept ? `${words} ${discardWords(kept, context)}` : words,
    buttons: [Dialog.cancelButton(), Dialog.warnButton({ label })],
    defaultButton: 0
  });
  if (button.accept) {
    await feed.delete(incident.id, !!kept);
  }
}

function download(content: Blob, name: string): void {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(content);
  link.download = name;
  link.click();
  window.setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
