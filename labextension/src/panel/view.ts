import { createContext, useContext, useEffect, useReducer } from 'react';

import type { Context } from '../context';
import { printable } from '../format';
import type { LiveKernels } from '../model/live';

export type View =
  | { name: 'overview' }
  | { name: 'incident'; id: string }
  | { name: 'explain' }
  | { name: 'activity'; kernelId: string; asked: number };

export interface PanelContext extends Context {
  /** While it is not, nothing is fetched and nothing counts as seen. */
  isVisible: boolean;
  navigate(view: View): void;
}

export const PanelReactContext = createContext<PanelContext | null>(null);

export function usePanel(): PanelContext {
  const context = useContext(PanelReactContext);
  if (!context) {
    throw new Error('This component belongs inside the Kernel Doctor panel.');
  }
  return context;
}

/** Puts the server's text into the words that the reader sees, as in "cell 45" for "In [40]". */
export const WordsContext = createContext<(text: string) => string>(printable);

export function useWords(): (text: string) => string {
  return useContext(WordsContext);
}

/** Kept current while they are `wanted` and the panel shows. */
export function useLiveKernels(wanted: boolean): LiveKernels {
  const { isVisible, live } = usePanel();
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  useEffect(() => {
    if (!isVisible || !wanted) {
      return;
    }
    const stop = live.keepCurrent();
    const onChanged = () => redraw();
    live.changed.connect(onChanged);
    return () => {
      live.changed.disconnect(onChanged);
      stop();
    };
  }, [isVisible, live, wanted]);
  return live;
}
