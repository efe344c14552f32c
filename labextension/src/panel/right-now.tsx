import React from 'react';

import { chooseKernel, hasStartedSince, needsAnotherKernel } from '../notebook/going';
import { mayStillRun, reliefFor } from '../notices/relief';
import type { Incident } from '../server/model';
import { Hint, TextButton } from './controls';
import { MemoryNow } from './kernels';
import { useLiveKernels, usePanel } from './view';

/** How things stand now, and what can still be done with one click. */
export function RightNow({ incident }: { incident: Incident }) {
  const context = usePanel();
  const { trans } = context;
  const isNearLimit = incident.diagnosis.cause === 'memory-near-limit';
  const mayGoOn = mayStillRun(incident);
  const live = useLiveKernels(mayGoOn);
  if (hasStartedSince(incident, context)) {
    return <Hint>{trans.__('A kernel has started there since.')}</Hint>;
  }
  if (needsAnotherKernel(incident, context)) {
    return (
      <div className="jp-KernelDoctor-buttons">
        <TextButton onClick={() => chooseKernel(incident, context)}>
          {trans.__('Choose another kernel…')}
        </TextButton>
      </div>
    );
  }
  if (!mayGoOn || !live.kernels) {
    return null;
  }
  const kernel = live.kernels.find(({ id }) => id === incident.kernel.id);
  return (
    <div className="jp-KernelDoctor-now" role="group" aria-label={trans.__('Right now')}>
      {incident.cell && (
        <Hint>
          {live.runOf(incident)
            ? trans.__('The cell is still running.')
            : trans.__('That cell is no longer running.')}
        </Hint>
      )}
      {kernel && isNearLimit && <MemoryNow kernel={kernel} />}
      <div className="jp-KernelDoctor-buttons">
        {reliefFor(incident, context).map(({ label, caption, run }, index) => (
          <TextButton key={index} title={caption} onClick={run}>
            {label}
          </TextButton>
        ))}
      </div>
    </div>
  );
}
