import React, { useEffect, useState } from 'react';

import { kindLabel } from '../format';
import { CommandIDs } from '../ids';
import { inTodaysWords } from '../model/naming';
import { canGoToCell } from '../notebook/going';
import { messageOf } from '../server/api';
import type { Incident, WholeIncident } from '../server/model';
import { ThreadsAndWorkers } from './activity';
import { CellExcerpt } from './cell-excerpt';
import { Hint, Section, TextButton } from './controls';
import { DiagnosisView } from './diagnosis';
import { groupKey } from './incidents';
import { MemoryView } from './memory';
import { CellLink, WhereAndWhen } from './place';
import { ReportPreview } from './report-preview';
import { RightNow } from './right-now';
import { Traces } from './traces';
import { TrialsView } from './trials';
import { Variables } from './variables';
import { usePanel, WordsContext } from './view';

/** One incident. The verdict is drawn at once, and the bulky parts when they have arrived. */
export function Detail({ incident }: { incident: Incident }) {
  const context = usePanel();
  const { app, feed, isVisible, trans } = context;
  const [whole, setWhole] = useState<WholeIncident | null>(null);
  const [failure, setFailure] = useState<string | null>(null);
  const [showsReport, setShowsReport] = useState(false);

  useEffect(() => {
    let isCurrent = isVisible;
    if (isVisible) {
      setFailure(null);
      feed.api.incident(incident.id).then(
        answer => isCurrent && setWhole(answer),
        (error: unknown) => isCurrent && setFailure(messageOf(error, trans))
      );
    }
    return () => void (isCurrent = false);
  }, [feed, incident, isVisible]);

  useEffect(() => {
    if (isVisible) {
      // The list shows earlier repeats as one entry with this one, so they are read with it.
      const fromHere = feed.incidents.slice(feed.incidents.indexOf(incident));
      const key = groupKey(incident, context);
      feed.markSeen(fromHere.filter(other => groupKey(other, context) === key));
    }
  }, [feed, incident.id, isVisible]);

  const action = (command: string, label: string) => (
    <TextButton onClick={() => void app.commands.execute(command, { id: incident.id })}>
      {label}
    </TextButton>
  );
  const words = (text: string) => inTodaysWords(text, whole ?? incident, context);
  return (
    <WordsContext.Provider value={words}>
      <article data-kind={incident.kind}>
        <DiagnosisView
          diagnosis={incident.diagnosis}
          above={
            <>
              <span className="jp-KernelDoctor-kind">{kindLabel(incident, trans)}</span>
              <WhereAndWhen incident={incident} />
            </>
          }
          between={
            <>
              <CellLink incident={incident} />
              <RightNow incident={incident} />
            </>
          }
          below={<Notes incident={incident} />}
        />
        <Variables incident={incident} />
        {whole && canBeTried(whole) && <TrialsView incident={whole} />}
        {whole?.cell && (
          <Section
            title={trans.__('The cell')}
            aside={
              canGoToCell(incident, context) && action(CommandIDs.goToCell, trans.__('Go to cell'))
            }
          >
            <CellExcerpt cell={whole.cell} />
          </Section>
        )}
        {whole?.activity && <ThreadsAndWorkers activity={whole.activity} />}
        {whole && <MemoryView memory={whole.memory} />}
        {whole && <Traces incident={whole} />}
        <div className="jp-KernelDoctor-section">
          {failure && <Hint>{trans.__('The details could not be loaded: %1', failure)}</Hint>}
          <div className="jp-KernelDoctor-buttons">
            {action(CommandIDs.copyReport, trans.__('Copy bug report'))}
            <TextButton aria-expanded={showsReport} onClick={() => setShowsReport(!showsReport)}>
              {showsReport ? trans.__('Hide report') : trans.__('Preview report')}
            </TextButton>
            {incident.phase !== 'startup' &&
              action(CommandIDs.downloadScript, trans.__('Download script'))}
            {action(CommandIDs.deleteIncident, trans.__('Delete…'))}
          </div>
        </div>
        {showsReport && <ReportPreview incident={incident} />}
      </article>
    </WordsContext.Provider>
  );
}

function canBeTried(incident: WholeIncident): boolean {
  const { complete, diagnosis, history, kind, phase, runtime } = incident;
  if (history.cells.length > 0) {
    return complete && (kind === 'death' || kind === 'worker');
  }
  const hasFailedToStart = kind === 'death' && phase === 'startup';
  return (
    complete && !!runtime.version && (hasFailedToStart || diagnosis.cause === 'handler-raised')
  );
}

function Notes({ incident }: { incident: Incident }) {
  const { trans } = usePanel();
  const { complete, count, kind } = incident;
  const notes = [
    kind === 'death' && count > 1 && trans.__('It died %1 times in a row.', count),
    kind === 'worker' && count > 1 && trans.__('%1 workers died alike.', count),
    !complete && trans.__('Still looking for the library that crashed…')
  ].filter(Boolean);
  return <div role="status">{notes.length > 0 && <Hint>{notes.join(' ')}</Hint>}</div>;
}
