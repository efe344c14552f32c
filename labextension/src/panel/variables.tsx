import React, { useEffect, useState } from 'react';

import { clockTime, printable, size } from '../format';
import { CommandIDs } from '../ids';
import { cellEntries, cellsHeading, originOf } from '../rescue/missing';
import { differencesIn, keptFor, offerFor, rescueState, restoredFor } from '../rescue/offers';
import type { Incident } from '../server/model';
import { Fold, Hint, Section, TextButton } from './controls';
import { usePanel } from './view';

/** The list of incidents gives no more than this many. */
const LISTED_CELLS = 50;

/** What has become of a dead kernel's variables. */
export function Variables({ incident }: { incident: Incident }) {
  const context = usePanel();
  const { app, restores, trans } = context;
  const { rescue } = incident;
  if (!rescue || incident.phase === 'startup') {
    return null;
  }
  const [offer, kept] = [offerFor(incident, context), keptFor(incident, context)];
  const restored = restoredFor(incident, context);
  const differences = differencesIn((restored ?? incident).rescue);
  const saved = rescue.save ? incident : kept;
  const run = (command: string) => () => void app.commands.execute(command, { id: saved?.id });
  const isBusy = restores.isUnderWay(incident.kernel.id);
  return (
    <Section title={trans.__('Variables')}>
      <div role="status">
        <Hint>{printable(rescueState(incident, context) ?? rescue.reason ?? '')}</Hint>
      </div>
      {differences.length > 0 && (
        <ul className="jp-KernelDoctor-skipped">
          {differences.map((line, at) => (
            <li key={at}>{line}</li>
          ))}
        </ul>
      )}
      {restored && <CellsBehindMissing restored={restored} />}
      {(offer || (saved && !isBusy)) && (
        <div className="jp-KernelDoctor-buttons">
          {offer && (
            <TextButton title={offer.caption} onClick={offer.run}>
              {offer.label}
            </TextButton>
          )}
          {saved && saved !== kept && (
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

function CellsBehindMissing({ restored }: { restored: Incident }) {
  const context = usePanel();
  const [whole, setWhole] = useState<Incident | null>(null);
  const isCut = restored.rescue?.cells?.length === LISTED_CELLS;
  useEffect(() => {
    if (isCut) {
      context.feed.api.incident(restored.id).then(setWhole, console.warn);
    }
  }, [context.feed, isCut, restored.id]);
  const cells = (whole?.id === restored.id ? whole : restored).rescue?.cells ?? [];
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
