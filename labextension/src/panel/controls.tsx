import { Button, checkIcon, copyIcon, type LabIcon } from '@jupyterlab/ui-components';
import React, { type ReactNode, useEffect, useState } from 'react';

import { copyText } from '../clipboard';
import { printable } from '../format';
import { usePanel } from './view';

const COPIED_MS = 2000;

export function Section(props: { title: string; aside?: ReactNode; children: ReactNode }) {
  return (
    <section className="jp-KernelDoctor-section">
      <div className="jp-KernelDoctor-sectionHead">
        <h3>{props.title}</h3>
        {props.aside}
      </div>
      {props.children}
    </section>
  );
}

/** Its content is only drawn once opened: that can be 64 KB of output. */
export function Fold(props: { title: string; children: ReactNode; memory?: { isOpen: boolean } }) {
  const { title, children, memory } = props;
  const [isOpen, setOpen] = useState(memory?.isOpen ?? false);
  const onToggle = ({ currentTarget: { open } }: React.SyntheticEvent<HTMLDetailsElement>) => {
    setOpen(open);
    Object.assign(memory ?? {}, { isOpen: open });
  };
  return (
    <details className="jp-KernelDoctor-fold" open={isOpen} onToggle={onToggle}>
      <summary>{title}</summary>
      {isOpen && children}
    </details>
  );
}

export function Hint({ children }: { children: ReactNode }) {
  return <p className="jp-KernelDoctor-hint">{children}</p>;
}

/** A path that wraps only between its parts. */
export function FilePath({ path }: { path: string }) {
  return (
    <span className="jp-KernelDoctor-path" title={path}>
      {path.split(/(?<=\/)/).map((part, index) => (
        <React.Fragment key={index}>
          <span>{part}</span>
          <wbr />
        </React.Fragment>
      ))}
    </span>
  );
}

export function TextButton(props: React.ButtonHTMLAttributes<HTMLButtonElement>) {
  return <Button type="button" {...props} className="jp-KernelDoctor-button" />;
}

export function IconButton(props: { icon: LabIcon; label: string; onClick: () => void }) {
  return (
    <Button
      minimal
      className="jp-KernelDoctor-iconButton"
      title={props.label}
      aria-label={props.label}
      onClick={props.onClick}
    >
      <props.icon.react tag="span" />
    </Button>
  );
}

/** A command with a copy button. What is copied is exactly what is shown. */
export function Command({ text }: { text: string }) {
  const { trans } = usePanel();
  const [isCopied, setCopied] = useState(false);
  useEffect(() => {
    const timer = isCopied ? window.setTimeout(() => setCopied(false), COPIED_MS) : undefined;
    return () => window.clearTimeout(timer);
  }, [isCopied]);
  const shown = printable(text);
  return (
    <div className="jp-KernelDoctor-command">
      <code>{shown}</code>
      <IconButton
        icon={isCopied ? checkIcon : copyIcon}
        label={isCopied ? trans.__('Copied') : trans.__('Copy the command')}
        onClick={() => void copyText(shown).then(() => setCopied(true), console.warn)}
      />
    </div>
  );
}
