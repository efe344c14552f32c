import React from 'react';

import { clockTime, timeAgo } from '../format';
import { CommandIDs } from '../ids';
import { cellName, documentName, lineText } from '../model/naming';
import { cellIn } from '../model/places';
import { canGoToCell, goingToConsole } from '../notebook/going';
import type { Incident } from '../server/model';
import { FilePath, Hint, TextButton } from './controls';
import { usePanel } from './view';

/** Which document, and how long ago. */
export function WhereAndWhen({ incident }: { incident: Incident }) {
  const context = usePanel();
  const { time } = incident;
  return (
    <span className="jp-KernelDoctor-line jp-KernelDoctor-meta">
      <FilePath path={documentName(incident, context)} />
      <time dateTime={time} title={clockTime(time)}>
        {timeAgo(time, context.trans)}
      </time>
    </span>
  );
}

/** The cell by its place now, the heading above it and the line's text. */
export function CellLink({ incident }: { incident: Incident }) {
  const context = usePanel();
  const { app, places, trans } = context;
  const place = places.of(incident);
  const line = lineText(incident, context);
  const goToConsole = goingToConsole(incident, context);
  if (goToConsole) {
    return (
      <div className="jp-KernelDoctor-buttons">
        <TextButton onClick={goToConsole}>{trans.__('Go to console')}</TextButton>
      </div>
    );
  }
  if (place.cell === 'gone' && incident.cell && !incident.notebook_deleted) {
    return <Hint>{trans.__('That code is no longer in the notebook.')}</Hint>;
  }
  if (!canGoToCell(incident, context)) {
    return null;
  }
  const isEdited = cellIn(place)?.isUnchanged === false && incident.cell?.source !== null;
  return (
    <button
      className="jp-KernelDoctor-cellLink"
      title={trans.__('Go to cell')}
      onClick={() => void app.commands.execute(CommandIDs.goToCell, { id: incident.id })}
    >
      <span>{cellName(incident, context) ?? trans.__('Open the notebook at this cell')}</span>
      {isEdited && ` ${trans.__('(edited since)')}`}
      {line && <code>{line}</code>}
    </button>
  );
}
