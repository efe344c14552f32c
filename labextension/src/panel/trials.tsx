import React, { useEffect, useState } from 'react';

import { printable } from '../format';
import { messageOf } from '../server/api';
import type { Goal, Question, Trial, Trials, WholeIncident } from '../server/model';
import { Command, Fold, Hint, Section, TextButton } from './controls';
import { usePanel, useWords } from './view';

const POLL_MS = 500;

/** Runs the cells again on another kernel, to prove a fix or to shorten them. */
export function TrialsView({ incident }: { incident: WholeIncident }) {
  const { feed, isVisible, trans } = usePanel();
  const named = useWords();
  const [trials, setTrials] = useState<Trials | null>(null);
  const [failure, setFailure] = useState<string | null>(null);
  const [network, setNetwork] = useState(false);
  const [changes, setChanges] = useState(0);
  const { id, reproducer } = incident;

  useEffect(() => {
    let isCurrent = isVisible;
    let timer: number | undefined;
    const look = async () => {
      const found = await feed.api.trials(id).catch(() => null);
      if (isCurrent && found) {
        setTrials(found);
      }
      if (isCurrent && (!found || isUnderWay(found))) {
        timer = window.setTimeout(() => void look(), found ? POLL_MS : 10 * POLL_MS);
      }
    };
    if (isVisible) {
      void look();
    }
    return () => {
      isCurrent = false;
      window.clearTimeout(timer);
    };
  }, [feed, id, isVisible, changes]);

  const send = (method: 'POST' | 'PATCH' | 'DELETE', body?: object) => () => {
    setFailure(null);
    void feed.api
      .trials(id, { method, body: body && JSON.stringify(body) })
      .then(setTrials, (error: unknown) => setFailure(messageOf(error, trans)))
      .then(() => setChanges(count => count + 1));
  };
  const start = (goal: Goal, label: string) => (
    <TextButton onClick={send('POST', { goal, network })}>{label}</TextButton>
  );
  const { message, progress, question, result, state } = trials ?? {};
  const words = {
    running: progress ?? trans.__('Reading the cells…'),
    asking: question?.text,
    done: result?.summary,
    failed: message,
    cancelled: trans.__('Cancelled.')
  };
  return (
    <Section title={trans.__('Try it again')}>
      {!state && <Hint>{trans.__('On a separate kernel. You see the code before it runs.')}</Hint>}
      <ul className="jp-KernelDoctor-evidence">
        {trials?.trials.map((trial, index) => (
          <TrialView key={index} trial={trial} />
        ))}
      </ul>
      <p role="status">{named(failure ?? (state && words[state]) ?? '')}</p>
      {question && <QuestionView question={question} />}
      {result?.skipped?.map(({ change, reason }) => (
        <Hint key={change}>{printable(trans.__('Not tried: %1. %2', change, reason))}</Hint>
      ))}
      {result?.fix && <Command text={result.fix.command ?? ''} />}
      {reproducer && (
        <>
          <Hint>{printable(trans.__('The shortest script. %1', reproducer.note))}</Hint>
          <Command text={reproducer.script.trimEnd()} />
        </>
      )}
      {!(trials && isUnderWay(trials)) && (
        <label className="jp-KernelDoctor-hint">
          <input type="checkbox" checked={network} onChange={() => setNetwork(!network)} />{' '}
          {trans.__('Let the code use the network')}
        </label>
      )}
      <div className="jp-KernelDoctor-buttons">
        {question && (
          <TextButton onClick={send('PATCH', { question: question.number, agree: true })}>
            {trans.__('Run this code')}
          </TextButton>
        )}
        {trials && isUnderWay(trials) ? (
          <TextButton onClick={send('DELETE')}>{trans.__('Cancel')}</TextButton>
        ) : (
          <>
            {start('find-fix', trans.__('Find a fix…'))}
            {incident.history.cells.length > 0 &&
              start('minimize', trans.__('Shorten to a script…'))}
          </>
        )}
      </div>
    </Section>
  );
}

function isUnderWay({ state }: Trials): boolean {
  return state === 'running' || state === 'asking';
}

function QuestionView({ question }: { question: Question }) {
  const named = useWords();
  return (
    <>
      <code className="jp-KernelDoctor-code jp-KernelDoctor-trialCode" tabIndex={0}>
        {printable(question.code.map(({ source }) => source).join('\n'))}
      </code>
      {question.notes.map(note => (
        <Hint key={note}>{named(note)}</Hint>
      ))}
    </>
  );
}

function TrialView({ trial }: { trial: Trial }) {
  const { trans } = usePanel();
  const [first, ...traceback] = useWords()(trial.detail).split('\n');
  return (
    <li data-outcome={trial.outcome}>
      <div className="jp-KernelDoctor-meta">{printable(trial.change)}</div>
      {first}
      {traceback.length > 0 && (
        <Fold title={trans.__('Traceback')}>
          <code className="jp-KernelDoctor-code">{traceback.join('\n')}</code>
        </Fold>
      )}
    </li>
  );
}
