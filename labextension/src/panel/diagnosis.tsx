import type { TranslationBundle } from '@jupyterlab/translation';
import React, { type ReactNode } from 'react';

import { printable } from '../format';
import type { Diagnosis } from '../server/model';
import { Command, Hint, Section } from './controls';
import { usePanel, useWords } from './view';

interface Props {
  diagnosis: Diagnosis;
  /** What goes around the summary and the explanation. */
  above?: ReactNode;
  between?: ReactNode;
  below?: ReactNode;
}

/** What happened, what to do and why we think so: the same for a death and for a pasted log. */
export function DiagnosisView({ diagnosis, above, between, below }: Props) {
  const { trans } = usePanel();
  const words = useWords();
  const { confidence, docs, evidence, fixes } = diagnosis;
  const confidenceLabel = {
    confirmed: trans.__('Confirmed'),
    likely: trans.__('Likely'),
    unknown: trans.__('Cause unknown')
  }[confidence];
  return (
    <>
      <section className="jp-KernelDoctor-section">
        {above}
        <h3 className="jp-KernelDoctor-summary">{words(diagnosis.summary)}</h3>
        {between}
        <p>{words(diagnosis.explanation)}</p>
        {below}
      </section>
      {fixes.length > 0 && (
        <Section title={trans.__('What to do')}>
          <ol className="jp-KernelDoctor-fixes">
            {fixes.map((fix, index) => (
              <li key={index}>
                {words(fix.text)}
                {fix.command && <Command text={fix.command} />}
                {fix.risk && (
                  <span className="jp-KernelDoctor-risk">
                    {trans.__('Risk: %1', printable(fix.risk))}
                  </span>
                )}
              </li>
            ))}
          </ol>
          {docs && /^https?:\/\//.test(docs) && (
            <a href={docs} target="_blank" rel="noopener noreferrer">
              {trans.__('Read more about this')}
            </a>
          )}
        </Section>
      )}
      <Section
        title={trans.__('Why we think so')}
        aside={<span className="jp-KernelDoctor-confidence">{confidenceLabel}</span>}
      >
        {evidence.length === 0 && (
          <Hint>{trans.__('Nothing that was seen points to a cause.')}</Hint>
        )}
        <ul className="jp-KernelDoctor-evidence">
          {evidence.map(({ source, text }, index) => (
            <li key={index}>
              <div className="jp-KernelDoctor-meta">{sourceLabel(source, trans)}</div>
              {QUOTED_SOURCES.includes(source) ? (
                <code className="jp-KernelDoctor-code">{printable(text)}</code>
              ) : (
                words(text)
              )}
            </li>
          ))}
        </ul>
      </Section>
    </>
  );
}

/** Clues from these are the program's own words. The others are sentences of ours. */
const QUOTED_SOURCES = ['stderr', 'stdout', 'log', 'exception'];

function sourceLabel(source: string, trans: TranslationBundle): string {
  const labels: Record<string, string> = {
    stderr: trans.__('The kernel printed (stderr)'),
    stdout: trans.__('The kernel printed (stdout)'),
    log: trans.__('The log says'),
    exception: trans.__('The cell raised'),
    exit: trans.__('How it ended'),
    stack: trans.__('Where it was'),
    libraries: trans.__('Loaded libraries'),
    memory: trans.__('Memory'),
    system: trans.__('The system')
  };
  return labels[source] ?? source;
}
