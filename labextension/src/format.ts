import { Time } from '@jupyterlab/coreutils';
import type { TranslationBundle } from '@jupyterlab/translation';

import type { Incident } from './server/model';

const UNITS = ['bytes', 'KB', 'MB', 'GB', 'TB'];

/* eslint-disable no-control-regex */
const ANSI = /\x1b\[[0-9;?]{0,32}[A-Za-z]/g;
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
/* eslint-enable no-control-regex */

/** Kernel text without colour codes, and without characters that would reorder a line. */
export function printable(text: string): string {
  return text.replace(ANSI, '').replace(/\r\n?/g, '\n').replace(CONTROL, '\ufffd');
}

/** The same words as units.py, since both appear in one view. */
export function size(bytes: number): string {
  let count = bytes;
  let unit = 0;
  while (count >= 1000 && unit < UNITS.length - 1) {
    count /= 1024;
    unit++;
  }
  return `${Number(count.toFixed(count < 100 ? 1 : 0))}\u00a0${UNITS[unit]}`;
}

export function duration(seconds: number, trans: TranslationBundle): string {
  const rounded = (value: number) => Number(value.toFixed(1));
  if (seconds >= 3600) {
    return trans.__('%1 h', rounded(seconds / 3600));
  }
  return seconds >= 120
    ? trans.__('%1 min', rounded(seconds / 60))
    : trans.__('%1 s', rounded(seconds));
}

export function timeAgo(time: string, trans: TranslationBundle): string {
  return Date.now() - Date.parse(time) < 60_000 ? trans.__('just now') : Time.formatHuman(time);
}

export function clockTime(time: string): string {
  return Time.format(time);
}

/** Between two words, unless that would lose half of the room. */
export function shorten(text: string, length: number): string {
  const space = text.lastIndexOf(' ', length - 1);
  const end = space > length / 2 ? space : length - 1;
  return text.length > length ? `${text.slice(0, end).trimEnd()}…` : text;
}

/** The end of a path says the most. */
export function shortenPath(path: string, length: number): string {
  return path.length > length ? `…${path.slice(1 - length)}` : path;
}

export function kindLabel({ hang, kind, phase }: Incident, trans: TranslationBundle): string {
  if (kind === 'death') {
    return phase === 'startup' ? trans.__('Kernel could not start') : trans.__('Kernel died');
  }
  if (kind === 'shutdown') {
    return trans.__('Kernel was shut down');
  }
  if (kind === 'worker') {
    return trans.__('Worker died');
  }
  if (kind === 'hang') {
    return hang?.state === 'stuck' ? trans.__('Kernel stuck') : trans.__('Kernel was stuck');
  }
  return kind === 'warning' ? trans.__('Memory warning') : trans.__('Error in a cell');
}
