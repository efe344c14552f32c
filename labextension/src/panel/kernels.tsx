import React, { useLayoutEffect, useRef } from 'react';

import { printable, size } from '../format';
import { CommandIDs } from '../ids';
import { attempt } from '../notices/attempt';
import { restoreKernel } from '../rescue/actions';
import { confirmAndDiscard } from '../rescue/discarding';
import { restoreLabel, savingWords } from '../rescue/offers';
import type { KernelCopy, LiveKernel } from '../server/model';
import { FilePath, Hint, Section, TextButton } from './controls';
import { wordsFor } from './unavailable';
import { useLiveKernels, usePanel } from './view';

const HIGH_SHARE = 0.85;
const WORTH_TELLING_BYTES = 8 << 20;

/** The list keeps its room while it is asked for again, so that the incidents do not move. */
let lastHeight = 0;

/** The live kernels, each with its memory against the limit. */
export function Kernels() {
  const { trans } = usePanel();
  const { failure, kernels } = useLiveKernels(true);
  const list = useRef<HTMLUListElement>(null);
  useLayoutEffect(() => {
    lastHeight = list.current?.offsetHeight ?? (kernels ? 0 : lastHeight);
  });
  const words = failure && wordsFor(failure, trans);
  return (
    <Section title={trans.__('Kernels')}>
      {words ? (
        <Hint>{`${words.title}. ${words.advice}`}</Hint>
      ) : !kernels ? (
        <div style={{ minHeight: lastHeight }}>
          <Hint>{trans.__('Measuring…')}</Hint>
        </div>
      ) : kernels.length === 0 ? (
        <Hint>{trans.__('No kernel is running. Open a notebook to see its memory here.')}</Hint>
      ) : (
        <ul className="jp-KernelDoctor-kernels" ref={list}>
          {kernels.map(kernel => (
            <Kernel key={kernel.id} kernel={kernel} />
          ))}
        </ul>
      )}
    </Section>
  );
}

function Kernel({ kernel }: { kernel: LiveKernel }) {
  const context = usePanel();
  const { app, trans } = context;
  const { gpu_used: gpuUsed, gpu_limit: gpuLimit } = kernel.memory;
  const name = printable(kernel.notebook ?? kernel.name);
  const states = {
    starting: trans.__('starting'),
    busy: trans.__('busy'),
    idle: trans.__('idle'),
    dead: trans.__('dead')
  };
  return (
    <li>
      <div className="jp-KernelDoctor-line">
        <FilePath path={name} />
        <span className="jp-KernelDoctor-meta">{kernel.state && states[kernel.state]}</span>
      </div>
      <MemoryNow kernel={kernel} />
      {kernel.saving && <Hint>{savingWords(kernel, context)}</Hint>}
      {kernel.copy && <KeptCopy kernelId={kernel.id} copy={kernel.copy} />}
      {!!gpuUsed && (
        <>
          {!!gpuLimit && (
            <Meter
              label={`${trans.__('GPU')}: ${name}`}
              own={gpuUsed}
              all={gpuUsed}
              limit={gpuLimit}
            />
          )}
          <Figure label={trans.__('GPU')} used={gpuUsed} limit={gpuLimit} />
        </>
      )}
      {(kernel.state === 'busy' || kernel.state === 'starting') && kernel.pid !== null && (
        <div className="jp-KernelDoctor-buttons">
          <TextButton
            onClick={() =>
              void app.commands.execute(CommandIDs.showActivity, { kernelId: kernel.id })
            }
          >
            {trans.__('What is it doing?')}
          </TextButton>
        </div>
      )}
      {kernel.watch !== 'full' && (
        <Hint>
          {kernel.watch === 'basic' ? trans.__('Partly watched.') : trans.__('Not watched.')}{' '}
          {printable(kernel.watch_reason ?? '')}
        </Hint>
      )}
    </li>
  );
}

function KeptCopy({ kernelId, copy }: { kernelId: string; copy: KernelCopy }) {
  const context = usePanel();
  const { app, feed, live, trans } = context;
  const label = restoreLabel(copy, context);
  // Another server that shares the folder may have deleted the incident.
  const id = copy.incident && feed.find(copy.incident)?.id;
  const run = () =>
    id
      ? app.commands.execute(CommandIDs.restoreVariables, { id })
      : attempt(label, restoreKernel(kernelId, context), trans);
  const drop = () => (id ? feed.api.discard(id) : feed.api.discardCopy(kernelId));
  const discard = () => attempt(trans.__('Discard'), confirmAndDiscard(copy, drop, context), trans);
  const button = (words: string, work: () => Promise<unknown>) => (
    <TextButton onClick={() => void work().then(() => live.refresh())}>{words}</TextButton>
  );
  return (
    <>
      <Figure label={trans.__('Saved variables')} used={copy.size} />
      {!copy.restoring && (
        <div className="jp-KernelDoctor-buttons">
          {button(label, run)}
          {button(trans.__('Discard…'), discard)}
        </div>
      )}
    </>
  );
}

/** A kernel is killed when the total reaches the limit, however small its own part. */
export function MemoryNow({ kernel }: { kernel: LiveKernel }) {
  const { trans } = usePanel();
  const { used, limit, limit_used: limitUsed } = kernel.memory;
  const growth = kernel.cell?.growth ?? 0;
  if (used === null) {
    return null;
  }
  const label = `${trans.__('Memory')}: ${printable(kernel.notebook ?? kernel.name)}`;
  const all = Math.max(used, limitUsed ?? 0);
  return (
    <>
      {!!limit && <Meter label={label} own={used} all={all} limit={limit} />}
      <Figure label={trans.__('This kernel')} used={used} />
      {growth >= WORTH_TELLING_BYTES && (
        <Figure label={trans.__('This cell added')} used={growth} />
      )}
      {!!limit && <Figure label={trans.__('In all')} used={all} limit={limit} />}
    </>
  );
}

function Meter({
  label,
  own,
  all,
  limit
}: {
  label: string;
  own: number;
  all: number;
  limit: number;
}) {
  const { trans } = usePanel();
  const percent = (bytes: number) => 100 * Math.min(1, bytes / limit);
  return (
    <div
      className="jp-KernelDoctor-meter"
      data-high={all >= HIGH_SHARE * limit}
      role="meter"
      aria-label={label}
      aria-valuenow={Math.round(percent(all))}
      aria-valuetext={trans.__('%1, and %2 of %3 in all', size(own), size(all), size(limit))}
    >
      <div style={{ width: `${percent(own)}%` }} />
      <div data-shared style={{ width: `${percent(all) - percent(own)}%` }} />
    </div>
  );
}

function Figure({ label, used, limit }: { label: string; used: number; limit?: number | null }) {
  const { trans } = usePanel();
  return (
    <div className="jp-KernelDoctor-line jp-KernelDoctor-meta">
      <span>{label}</span>
      <span>{limit ? trans.__('%1 of %2', size(used), size(limit)) : size(used)}</span>
    </div>
  );
}
