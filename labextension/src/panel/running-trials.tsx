import React from 'react';

import { printable } from '../format';
import { attempt } from '../notices/attempt';
import { Hint, Section, TextButton } from './controls';
import { useLiveKernels, usePanel } from './view';

/** Trials use the machine for minutes, so the overview shows them, whichever incident they are of. */
export function RunningTrials() {
  const { feed, navigate, trans } = usePanel();
  const live = useLiveKernels(true);
  if (!live.trials) {
    return null;
  }
  const { goal, incident: id, progress, state } = live.trials;
  const title = goal === 'find-fix' ? trans.__('Finding a fix') : trans.__('Shortening the cells');
  const words = state === 'asking' ? trans.__('It waits for your answer.') : progress;
  const cancel = async () => {
    await feed.api.trials(id, { method: 'DELETE' });
    await live.refresh();
  };
  return (
    <Section title={title}>
      <Hint>{printable(words ?? trans.__('Reading the cells…'))}</Hint>
      <div className="jp-KernelDoctor-buttons">
        {feed.find(id) && (
          <TextButton onClick={() => navigate({ name: 'incident', id })}>
            {trans.__('Show')}
          </TextButton>
        )}
        <TextButton onClick={() => void attempt(title, cancel(), trans)}>
          {trans.__('Cancel')}
        </TextButton>
      </div>
    </Section>
  );
}
