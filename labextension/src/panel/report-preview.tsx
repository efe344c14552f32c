import React, { useEffect, useRef, useState } from 'react';

import { copyText } from '../clipboard';
import { printable } from '../format';
import { messageOf } from '../server/api';
import type { Incident } from '../server/model';
import { Hint, Section, TextButton } from './controls';
import { usePanel } from './view';

/** The bug report, to read before it is shared. What is copied is exactly what is shown. */
export function ReportPreview({ incident }: { incident: Incident }) {
  const { feed, trans } = usePanel();
  const [keepStrings, setKeepStrings] = useState(false);
  const [report, setReport] = useState<{ text: string; keepStrings: boolean } | null>(null);
  const [status, setStatus] = useState('');
  const buttons = useRef<HTMLDivElement>(null);

  // It opens below the button that was pressed, which is often at the panel's lower edge.
  useEffect(() => void buttons.current?.scrollIntoView({ block: 'nearest' }), []);

  useEffect(() => {
    let isCurrent = true;
    setStatus('');
    feed.api.report(incident.id, keepStrings).then(
      text => isCurrent && setReport({ text, keepStrings }),
      (error: unknown) =>
        isCurrent &&
        setStatus(trans.__('The report could not be loaded: %1', messageOf(error, trans)))
    );
    return () => void (isCurrent = false);
  }, [feed, incident, keepStrings]);

  // Until the answer comes, the text with strings must not pass for the one without.
  const text = report?.keepStrings === keepStrings ? report.text : null;
  const copy = () =>
    copyText(text ?? '').then(
      () => setStatus(trans.__('Copied.')),
      (error: unknown) => setStatus(trans.__('It could not be copied: %1', messageOf(error, trans)))
    );
  return (
    <Section title={trans.__('Bug report')}>
      <label className="jp-KernelDoctor-choice">
        <input
          type="checkbox"
          checked={keepStrings}
          onChange={event => setKeepStrings(event.target.checked)}
        />
        {trans.__('Keep strings and comments')}
      </label>
      <Hint>
        {keepStrings
          ? trans.__('Your code is shown as you typed it. Check it for passwords before you copy.')
          : trans.__('Strings, comments and the arguments of magics are masked.')}
      </Hint>
      <textarea
        className="jp-KernelDoctor-code jp-KernelDoctor-log"
        aria-label={trans.__('The bug report')}
        readOnly
        rows={18}
        value={text ?? ''}
      />
      <div className="jp-KernelDoctor-buttons" ref={buttons}>
        <TextButton disabled={text === null} onClick={() => void copy()}>
          {trans.__('Copy this text')}
        </TextButton>
        <span role="status">{printable(status)}</span>
      </div>
    </Section>
  );
}
