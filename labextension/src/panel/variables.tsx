import React, { useEffect, useState } from 'react';

import { clockTime, printable, size } from '../format';
import { CommandIDs } from '../ids';
import { inTodaysWords } from '../model/naming';
import { cellEntries, cellsHeading, originOf } from '../rescue/missing';
import { differencesIn, keptFor, offerFor, rescueState, restoredFor } from '../rescue/offers';
import type { Incident } from '../server/model';
import { Fold, Hint, Section, TextButton } from './controls';
import { usePanel, useWords } from './view';

/** The list of incidents cuts each list of a rescue to this length. */
const LISTED = 50;

/** What has become of a dead kernel's variables. */
export function Variables({ incident }: { incident: Incident }) {
  const context = usePanel();
  const { app, restores, trans } = context;
  const words = useWords();
  const restored = restoredFor(incident, context);
  const whole = useWhole(restored ?? incident);
  const { rescue } = restored && restored !== incident ? incident : whole;
  if (!rescue || incident.phase === 'startup') {
    return null;
  }
  const [offer, kept] = [offerFor(incident, context), keptFor(incident, context)];
  // What a restore has said is not true of a later kernel.
  const differences = rescue.restored_at && !restored ? [] : differencesIn(whole.rescue);
  const saved = rescue.save ? incident : kept;
  const run = (command: string) => () => void app.commands.execute(command, { id: saved?.id });
  const isBusy = restores.isUnderWay(incident.kernel.id);
  return (
    <Section title={trans.__('Variables')}>
      <div role="status">
        <Hint>{words(rescueState(incident, context) ?? rescue.reason ?? '')}</Hint>
      </div>
      {differences.length > 0 && (
        <ul className="jp-KernelDoctor-skipped">
          {differences.map((line, at) => (
            <li key={at}>
              {whole.id === incident.id ? words(line) : inTodaysWords(line, whole, context)}
            </li>
          ))}
        </ul>
      )}
      {restored && <CellsBehindMissing restored={whole} />}
      {(offer || (saved && !isBusy)) && (
        <div className="jp-KernelDoctor-buttons">
          {offer && (
            <TextButton title={offer.caption} onClick={offer.run}>
              {offer.label}
            </TextButton>
          )}
          {saved && saved !== kept && restored && (
            <TextButton
              title={trans.__('Bring back those that the kernel does not have now')}
              onClick={run(CommandIDs.restoreVariables)}
            >
              {trans.__('Restore again')}
            </TextButton>
          )}
          {saved && (
            <TextButton onClick={run(CommandIDs.discardVariables)}>
              {trans.__('Discard…')}
            </TextButton>
          )}
        </div>
      )}
      {rescue.save && (
        <Fold title={trans.__('What the kernel had')}>
          {rescue.expires && (
            <Hint>
              {trans.__(
                'The save is kept until %1.',
                clockTime(new Date(1000 * rescue.expires).toISOString())
              )}
            </Hint>
          )}
          {rescue.variables.map(variable => (
            <div key={variable.name} className="jp-KernelDoctor-line jp-KernelDoctor-meta">
              <span>{printable(`${variable.name} (${variable.type})`)}</span>
              <span>{variable.size > 0 && size(variable.size)}</span>
            </div>
          ))}
        </Fold>
      )}
    </Section>
  );
}

/** The incident with its rescue's lists in full, once those have arrived. */
function useWhole(incident: Incident): Incident {
  const { feed } = usePanel();
  const [fetched, setFetched] = useState<{ of: Incident; whole: Incident } | null>(null);
  const isCut = Object.values(incident.rescue ?? {}).some(
    each => Array.isArray(each) && each.length === LISTED
  );
  useEffect(() => {
    if (isCut) {
      feed.api
        .incident(incident.id)
        .then(whole => setFetched({ of: incident, whole }), console.warn);
    }
  }, [feed, incident, isCut]);
  return fetched?.of === incident ? fetched.whole : incident;
}

function CellsBehindMissing({ restored }: { restored: Incident }) {
  const context = usePanel();
  const cells = restored.rescue?.cells ?? [];
  if (cells.length === 0) {
    return null;
  }
  return (
    <>
      <Hint>{cellsHeading(context)}</Hint>
      <ol className="jp-KernelDoctor-cells">
        {cellEntries(cells, originOf(restored), context).map(({ code, go, name, notes }, at) => (
          <li key={at}>
            {go ? <button onClick={go}>{name}</button> : <span>{name}</span>}
            {` (${notes}) `}
            <code>{code}</code>
          </li>
        ))}
      </ol>
    </>
  );
}
