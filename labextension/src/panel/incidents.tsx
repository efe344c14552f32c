import { HTMLSelect } from '@jupyterlab/ui-components';
import React, { useLayoutEffect, useRef, useState } from 'react';

import type { Context } from '../context';
import { kindLabel } from '../format';
import { PANEL_ID } from '../ids';
import { summaryOf } from '../model/naming';
import type { Incident } from '../server/model';
import { Fold, Hint, Section, TextButton } from './controls';
import { WhereAndWhen } from './place';
import { usePanel } from './view';

/** An entry of the list has no more of it. */
const COMPARED_SOURCE = 200;

type Scope = 'all' | 'notebook';
type Group = [latest: Incident, ...earlier: Incident[]];

/** Outlives the list, which is unmounted while an incident is open. */
const memory = {
  scope: 'all' as Scope,
  scrollTop: 0,
  folds: new Map<string, { isOpen: boolean }>(),
  openedId: null as string | null
};

/** Equal for repeats of one crash in one cell. A console's cells have new ids each time. */
export function groupKey(incident: Incident, { places }: Context): string {
  const { cell, fingerprint, id, kind } = incident;
  const cellKey =
    (places.isOfConsole(incident) ? null : cell?.id) ?? cell?.source?.slice(0, COMPARED_SOURCE);
  return JSON.stringify([kind, fingerprint || id, places.keyOf(incident), cellKey]);
}

/** Incidents, newest first, with the repeats of a crash folded under the latest. */
export function Incidents() {
  const context = usePanel();
  const { documents, feed, navigate, places, trans } = context;
  const [scope, setScope] = useState(memory.scope);
  const list = useRef<HTMLUListElement>(null);
  useLayoutEffect(() => {
    const rows = list.current?.querySelectorAll<HTMLElement>('.jp-KernelDoctor-row') ?? [];
    const isBack = document.activeElement?.id === PANEL_ID;
    [...rows]
      .find(row => isBack && row.dataset.id === memory.openedId)
      ?.focus({ preventScroll: true });
    list.current?.scrollTo(0, memory.scrollTop);
  }, []);
  const { current } = documents;
  const onlyCurrent = scope === 'notebook' && current;
  const incidents = feed.incidents.filter(item => {
    const { document, path } = places.of(item);
    const isOurs =
      current && (path === null ? places.affected(item).includes(current) : document === current);
    return !onlyCurrent || isOurs;
  });

  const groups = new Map<string, Group>();
  for (const incident of incidents) {
    const key = groupKey(incident, context);
    const group = groups.get(key);
    groups.set(key, group ? [...group, incident] : [incident]);
  }

  const scopeSelect = current && (
    <HTMLSelect
      aria-label={trans.__('Which incidents to list')}
      value={scope}
      onChange={event => setScope((memory.scope = event.target.value as Scope))}
      options={[
        { value: 'all', label: trans.__('All notebooks') },
        { value: 'notebook', label: trans.__('This notebook') }
      ]}
    />
  );
  return (
    <Section title={trans.__('Incidents')} aside={scopeSelect}>
      {groups.size === 0 ? (
        <Hint>
          {onlyCurrent
            ? trans.__('Nothing has gone wrong in this notebook.')
            : trans.__('No kernel has died. If one does, the cause and the fix appear here.')}
        </Hint>
      ) : (
        <ul
          className="jp-KernelDoctor-incidents"
          ref={list}
          onScroll={event => (memory.scrollTop = event.currentTarget.scrollTop)}
        >
          {[...groups].map(([key, group]) => (
            <GroupItem key={key} group={group} />
          ))}
        </ul>
      )}
      <div className="jp-KernelDoctor-buttons">
        <TextButton onClick={() => navigate({ name: 'explain' })}>
          {trans.__('Explain a log…')}
        </TextButton>
        {incidents.some(incident => !incident.seen) && (
          <TextButton onClick={() => feed.markSeen(incidents)}>
            {trans.__('Mark all as seen')}
          </TextButton>
        )}
      </div>
    </Section>
  );
}

function GroupItem({ group }: { group: Group }) {
  const context = usePanel();
  const { trans } = context;
  const [latest, ...earlier] = group;
  const key = groupKey(latest, context);
  const fold = memory.folds.get(key) ?? { isOpen: false };
  memory.folds.set(key, fold);
  return (
    <li data-kind={latest.kind}>
      <Row incident={latest} isUnseen={group.some(incident => !incident.seen)}>
        <span className="jp-KernelDoctor-kind">{kindLabel(latest, trans)}</span>
        <span className="jp-KernelDoctor-rowSummary">{summaryOf(latest, context)}</span>
      </Row>
      {earlier.length > 0 && (
        <Fold memory={fold} title={trans._n('%1 earlier time', '%1 earlier times', earlier.length)}>
          {earlier.map(incident => (
            <Row key={incident.id} incident={incident} isUnseen={!incident.seen} />
          ))}
        </Fold>
      )}
    </li>
  );
}

function Row(props: { incident: Incident; isUnseen: boolean; children?: React.ReactNode }) {
  const { navigate, trans } = usePanel();
  const { id } = props.incident;
  const open = () => navigate({ name: 'incident', id: (memory.openedId = id) });
  return (
    <button className="jp-KernelDoctor-row" data-id={id} onClick={open}>
      {props.isUnseen && <span className="jp-KernelDoctor-new">{trans.__('New')}</span>}
      {props.children}
      <WhereAndWhen incident={props.incident} />
    </button>
  );
}
