import React from 'react';

import { printable } from '../format';
import type { Cell } from '../server/model';
import { Hint } from './controls';
import { usePanel } from './view';

const LINES_SHOWN = 13;

/** The cell as it was run: the lines around the fatal one, numbered. */
export function CellExcerpt({ cell }: { cell: Cell }) {
  const { trans } = usePanel();
  if (cell.source === null) {
    return <Hint>{trans.__('The source of the cell was not kept.')}</Hint>;
  }
  // Split first: printable() would make a stray carriage return into a line of its own.
  const lines = cell.source.trimEnd().split(/\r?\n/);
  const centred = (cell.line ?? 1) - Math.ceil(LINES_SHOWN / 2);
  const start = Math.max(0, Math.min(centred, lines.length - LINES_SHOWN));
  const shown = lines.slice(start, start + LINES_SHOWN);
  return (
    <>
      <div
        className="jp-KernelDoctor-code jp-KernelDoctor-source"
        role="group"
        aria-label={trans.__('Source')}
        tabIndex={0}
      >
        {shown.map((text, index) => {
          const number = start + index + 1;
          const Line = number === cell.line ? 'mark' : 'span';
          return (
            <Line key={number} data-line={number}>
              {printable(text)}
            </Line>
          );
        })}
      </div>
      {shown.length < lines.length && (
        <Hint>
          {trans.__('Lines %1 to %2 of %3.', start + 1, start + shown.length, lines.length)}
        </Hint>
      )}
    </>
  );
}
