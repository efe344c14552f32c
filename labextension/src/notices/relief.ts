/** What can be done about a cell that still runs. The toast and the panel both offer it. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import { KernelAPI } from '@jupyterlab/services';

import type { Context } from '../context';
import { printable, size } from '../format';
import { restartAndKeep } from '../rescue/actions';
import { turnOffGuardOffer } from '../rescue/offers';
import type { Incident, LiveKernel } from '../server/model';
import { attempt } from './attempt';
import { pause } from './toast';

/** These limit each process alone, so no other kernel is in the way. */
const UNSHARED_LIMITS = ['RLIMIT_AS', 'RLIMIT_DATA'];
const LOOK_MS = 500;
const MOST_LOOKS = 20;
const INTERRUPT_IS_NO_USE = /^(native-code-ignores-interrupt|gil-deadlock)$/;

export interface Relief {
  label: string;
  caption: string;
  run(): void;
}

export function mayStillRun({ diagnosis, hang, kind }: Incident): boolean {
  return diagnosis.cause === 'memory-near-limit' || kind === 'worker' || hang?.state === 'stuck';
}

/** Nothing once the cell has ended. */
export function reliefFor(incident: Incident, context: Context): Relief[] {
  const { live, restores, trans } = context;
  if (incident.diagnosis.cause === 'memory-guard' && restores.hasGuard !== false) {
    return [
      { caption: trans.__('Let cells run on, up to the limit'), ...turnOffGuardOffer(context) }
    ];
  }
  if (!mayStillRun(incident) || !live.runOf(incident)) {
    return [];
  }
  const follow = (action: Promise<void>, failure: string) =>
    void attempt(failure, action, trans).then(() => live.refresh());
  const relief = [
    {
      label: trans.__('Interrupt'),
      caption: trans.__('Stop the running cell and keep your variables'),
      run: () => follow(interrupt(incident, context), trans.__('Could not interrupt the kernel'))
    }
  ];
  const { document } = context.places.of(incident);
  if (incident.kind === 'hang' && document?.session.session?.kernel?.id === incident.kernel.id) {
    const label = trans.__('Restart and keep variables');
    relief.push({
      label,
      caption: trans.__('Stop the cell by restarting the kernel, and bring your variables back'),
      run: () => follow(restartAndKeep(document.session, context), label)
    });
  }
  if (incident.kind !== 'warning') {
    return INTERRUPT_IS_NO_USE.test(incident.diagnosis.cause) ? relief.slice(1) : relief;
  }
  const [largest] = (live.kernels ?? [])
    .filter(({ id, state, memory }) => id !== incident.kernel.id && state === 'idle' && memory.used)
    .sort((a, b) => (b.memory.used ?? 0) - (a.memory.used ?? 0));
  if (largest && !UNSHARED_LIMITS.includes(incident.memory.limit_source ?? '')) {
    relief.push({
      label: trans.__('Free %1…', size(largest.memory.used ?? 0)),
      caption: trans.__('Shut down the idle kernel of %1', nameOf(largest, context)),
      run: () => follow(shutDown(largest, context), trans.__('The kernel was not shut down'))
    });
  }
  return relief;
}

/**
 * The button may be a moment out of date, and must never stop another cell. An interrupted pool
 * cleans up, and then waits for a lock that its dead worker holds. Only that wait is interrupted
 * again, never the user's own cleaning up.
 */
async function interrupt(incident: Incident, { app, feed, live }: Context): Promise<void> {
  const { id } = incident.kernel;
  const stillRuns = async () => !!live.runOf(incident, await feed.api.kernels());
  const send = async () =>
    (await stillRuns()) && KernelAPI.interruptKernel(id, app.serviceManager.serverSettings);
  await send();
  const hasLostWorker =
    incident.kind === 'worker' || incident.diagnosis.cause === 'waiting-for-dead-worker';
  let waits = 0;
  for (let look = 0; hasLostWorker && look < MOST_LOOKS; look++) {
    await pause(LOOK_MS);
    if (!(await stillRuns())) {
      return;
    }
    const [thread] = (await feed.api.activity(id).catch(() => null))?.threads ?? [];
    const isInPool = thread?.python_stack.some(frame => frame.function === '_terminate_pool');
    waits = isInPool && thread?.state !== 'computing' ? waits + 1 : 0;
    if (waits === 2) {
      waits = 0;
      await send();
    }
  }
}

async function shutDown(idle: LiveKernel, context: Context): Promise<void> {
  const { app, feed, trans } = context;
  const name = nameOf(idle, context);
  const words = trans.__(
    'The kernel of %1 holds %2. Shutting it down frees that memory. Its variables are lost; its code and outputs stay.',
    name,
    size(idle.memory.used ?? 0)
  );
  const { button } = await showDialog({
    title: trans.__('Shut down an idle kernel?'),
    body: words,
    buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: trans.__('Shut Down') })],
    defaultButton: 0
  });
  if (!button.accept) {
    return;
  }
  const kernel = (await feed.api.kernels()).find(({ id }) => id === idle.id);
  if (kernel?.state === 'busy') {
    throw new Error(trans.__('%1 is running a cell now.', name));
  }
  if (kernel) {
    await app.serviceManager.kernels.shutdown(kernel.id);
    await app.serviceManager.sessions.refreshRunning();
  }
}

function nameOf(kernel: LiveKernel, { trans }: Context): string {
  return printable(kernel.notebook ?? trans.__('another kernel'));
}
