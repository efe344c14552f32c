import React from 'react';

import { printable } from '../format';
import type { NativeFrame, PythonFrame } from '../server/model';
import { usePanel, useWords } from './view';

export function PythonStack({ frames }: { frames: PythonFrame[] }) {
  const { trans } = usePanel();
  return (
    <Stack
      frames={frames.map(({ file, line, function: name }) => ({
        name,
        place: line === null ? file : trans.__('%1, line %2', file, line)
      }))}
    />
  );
}

export function NativeStack({ frames }: { frames: NativeFrame[] }) {
  const { trans } = usePanel();
  return (
    <Stack
      frames={frames.map(frame => ({
        name: frame.function ?? trans.__('(unnamed function)'),
        place: [frame.library?.split(/[\\/]/).at(-1), frame.package].filter(Boolean).join(' · ')
      }))}
    />
  );
}

/** Innermost frame first. */
function Stack({ frames }: { frames: { name: string; place: string }[] }) {
  const words = useWords();
  return (
    <ol className="jp-KernelDoctor-stack" tabIndex={frames.length > 0 ? 0 : undefined}>
      {frames.map(({ name, place }, index) => (
        <li key={index}>
          <code>{printable(name)}</code>
          <div className="jp-KernelDoctor-meta">{words(place)}</div>
        </li>
      ))}
    </ol>
  );
}
