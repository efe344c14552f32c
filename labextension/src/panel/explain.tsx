import React, { useEffect, useState } from 'react';

import { printable } from '../format';
import { messageOf } from '../server/api';
import type { Explanation } from '../server/model';
import { Fold, Hint, Section, TextButton } from './controls';
import { DiagnosisView } from './diagnosis';
import { usePanel } from './view';

interface Reading {
  text: string;
  outcome: Promise<Explanation | string>;
}

/** Outlives the form, which is unmounted while another view is open. */
const draft: { text: string; reading: Reading | null } = { text: '', reading: null };

/** A diagnosis for a death that happened elsewhere, from its log. */
export function Explain() {
  const { feed, trans } = usePanel();
  const [text, setText] = useState(draft.text);
  const [reading, setReading] = useState(draft.reading);
  const [done, setDone] = useState<{ of: Reading; outcome: Explanation | string } | null>(null);
  useEffect(() => {
    let isCurrent = true;
    void reading?.outcome.then(outcome => isCurrent && setDone({ of: reading, outcome }));
    return () => void (isCurrent = false);
  }, [reading]);

  const explain = () => {
    const outcome = feed.api.explain(text).catch((error: unknown) => messageOf(error, trans));
    setReading((draft.reading = { text, outcome }));
  };
  // An answer is shown only under the log that it is about.
  const isOfText = reading?.text === text;
  const outcome = isOfText && done?.of === reading ? done.outcome : null;
  const isWaiting = isOfText && outcome === null;
  const [answer, failure] = typeof outcome === 'string' ? [null, outcome] : [outcome, null];

  return (
    <>
      <Section title={trans.__('Explain a log')}>
        <Hint>
          {trans.__(
            'Paste what Jupyter, VS Code or Colab logged when a kernel died. It goes only to your Jupyter server.'
          )}
        </Hint>
        <textarea
          className="jp-KernelDoctor-code jp-KernelDoctor-log"
          aria-label={trans.__('The log')}
          spellCheck={false}
          rows={8}
          value={text}
          onChange={event => setText((draft.text = event.target.value))}
        />
        <div className="jp-KernelDoctor-buttons">
          <TextButton disabled={!text.trim()} onClick={() => isWaiting || explain()}>
            {isWaiting ? trans.__('Reading…') : trans.__('Explain')}
          </TextButton>
        </div>
        {failure && (
          <p role="alert">{trans.__('The log could not be explained: %1', printable(failure))}</p>
        )}
      </Section>
      <div aria-live="polite">{answer && <DiagnosisView diagnosis={answer.diagnosis} />}</div>
      {answer && answer.others.length > 0 && (
        <Section title={trans.__('Earlier in this log')}>
          {answer.others.map((other, index) => (
            <Fold key={index} title={printable(other.summary)}>
              <DiagnosisView diagnosis={other} />
            </Fold>
          ))}
        </Section>
      )}
    </>
  );
}
