import React, { useEffect, useState } from 'react';

import { printable, shorten } from '../format';
import { inLiveWords } from '../model/naming';
import { messageOf } from '../server/api';
import type { Activity, ThreadActivity, WorkerActivity } from '../server/model';
import { CellExcerpt } from './cell-excerpt';
import { Fold, Hint, Section, TextButton } from './controls';
import { NativeStack, PythonStack } from './stacks';
import { usePanel, WordsContext } from './view';

const LONGEST_COMMAND = 60;

/** What a kernel is doing. It is read on request only, since its threads pause for a moment. */
export function ActivityView({ kernelId, asked }: { kernelId: string; asked: number }) {
  const context = usePanel();
  const { feed, navigate, trans } = context;
  const [answer, setAnswer] = useState<Activity | string | null>(null);
  useEffect(() => {
    let isCurrent = true;
    void feed.api
      .activity(kernelId)
      .catch((error: unknown) => messageOf(error, trans))
      .then(found => isCurrent && setAnswer(found));
    return () => void (isCurrent = false);
  }, [feed, kernelId, asked]);

  const activity = typeof answer === 'string' ? null : answer;
  const words = typeof answer === 'string' ? answer : (answer?.summary ?? trans.__('Looking…'));
  const named = (text: string) => inLiveWords(text, kernelId, activity?.cell ?? null, context);
  return (
    <WordsContext.Provider value={named}>
      <Section title={trans.__('What the kernel is doing')}>
        <p role="status">{named(words)}</p>
        {activity?.note && <Hint>{printable(activity.note)}</Hint>}
        {activity?.cell && <CellExcerpt cell={activity.cell} />}
        <div className="jp-KernelDoctor-buttons">
          <TextButton
            disabled={answer === null}
            onClick={() => navigate({ name: 'activity', kernelId, asked: Date.now() })}
          >
            {trans.__('Look again')}
          </TextButton>
        </div>
      </Section>
      {activity && <ThreadsAndWorkers activity={activity} />}
    </WordsContext.Provider>
  );
}

export function ThreadsAndWorkers({ activity }: { activity: Activity }) {
  const { trans } = usePanel();
  const { threads, workers } = activity;
  const inRole = (isBackground: boolean) =>
    threads
      .filter(({ role }) => (role === 'background') === isBackground)
      .map((thread, index) => <Doer key={index} name={thread.name} doer={thread} />);
  const background = inRole(true);
  return (
    <>
      <Section title={trans.__('Threads')}>
        {inRole(false)}
        {background.length > 0 && (
          <Fold title={trans.__("Jupyter's own (%1)", background.length)}>{background}</Fold>
        )}
      </Section>
      {workers.length > 0 && (
        <Section title={trans.__('Workers')}>
          {workers.map(worker => {
            const name = `${shorten(worker.command, LONGEST_COMMAND)} (${worker.pid})`;
            return <Doer key={worker.pid} name={name} doer={worker} />;
          })}
        </Section>
      )}
    </>
  );
}

function Doer({ name, doer }: { name: string; doer: ThreadActivity | WorkerActivity }) {
  const { trans } = usePanel();
  const { doing, native_stack: native, python_stack: python } = doer;
  return (
    <Fold title={printable(`${name}: ${doing}`)}>
      {python.length + native.length === 0 && <Hint>{trans.__('Its stack was not read.')}</Hint>}
      {python.length > 0 && <PythonStack frames={python} />}
      {native.length > 0 && (
        <Fold title={trans.__('Native stack')}>
          <NativeStack frames={native} />
        </Fold>
      )}
    </Fold>
  );
}
