import { caretLeftIcon, ReactWidget, refreshIcon } from '@jupyterlab/ui-components';
import type { Message } from '@lumino/messaging';
import React from 'react';

import type { Context } from '../context';
import { pulseIcon } from '../icon';
import { PANEL_ID } from '../ids';
import type { Incident } from '../server/model';
import { ActivityView } from './activity';
import { IconButton } from './controls';
import { Detail } from './detail';
import { Explain } from './explain';
import { Incidents } from './incidents';
import { Kernels } from './kernels';
import { RunningTrials } from './running-trials';
import { Unavailable } from './unavailable';
import { PanelReactContext, type View } from './view';

const TICK_MS = 30_000;

/** The first click of a double click can put another button under the pointer. */
function ignoreSecondClick(event: MouseEvent): void {
  if (event.detail > 1 && event.target instanceof Element && event.target.closest('button')) {
    event.stopPropagation();
  }
}

/** The sidebar: an overview, one incident, what a kernel is doing, or the form for a pasted log. */
export class DoctorPanel extends ReactWidget {
  private view: View = { name: 'overview' };

  constructor(private context: Context) {
    super();
    this.id = PANEL_ID;
    this.addClass('jp-KernelDoctor');
    this.title.icon = pulseIcon;
    this.title.caption = context.trans.__('Kernel Doctor');
    this.node.tabIndex = -1;
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', this.title.caption);
    this.node.addEventListener('click', ignoreSecondClick, { capture: true });
    context.feed.changed.connect(this.onFeedChanged, this);
    const redraw = () => this.isVisible && this.update();
    context.places.changed.connect(redraw);
    window.setInterval(redraw, TICK_MS); // For "5 minutes ago".
  }

  /** The one that the user is looking at. */
  get openIncident(): Incident | undefined {
    const { view } = this;
    return this.isVisible && view.name === 'incident' ? this.context.feed.find(view.id) : undefined;
  }

  navigate(view: View): void {
    // The control that was pressed is about to go, and would take the focus with it.
    if (this.node.contains(document.activeElement)) {
      this.node.focus();
    }
    this.view = view;
    this.update();
  }

  protected override onActivateRequest(): void {
    this.node.focus();
  }

  protected override onAfterShow(message: Message): void {
    super.onAfterShow(message);
    // Another server on the same home folder, or the command line, sends this page no events.
    if (this.context.feed.availability !== 'loading') {
      void this.context.feed.refresh();
    }
    this.update();
  }

  protected override onAfterHide(message: Message): void {
    super.onAfterHide(message);
    this.update();
  }

  private onFeedChanged(): void {
    const { feed } = this.context;
    const hasUnseen = feed.incidents.some(incident => !incident.seen);
    this.title.className = hasUnseen ? 'jp-KernelDoctor-unseenTab' : '';
    if (this.view.name === 'incident' && !feed.find(this.view.id)) {
      this.navigate({ name: 'overview' });
    }
    this.update();
  }

  protected render(): React.JSX.Element {
    const { view, isVisible } = this;
    const { feed, trans } = this.context;
    const navigate = (next: View) => this.navigate(next);
    return (
      <PanelReactContext.Provider value={{ ...this.context, isVisible, navigate }}>
        <div className="jp-KernelDoctor-header">
          {view.name !== 'overview' && (
            <IconButton
              icon={caretLeftIcon}
              label={trans.__('Back to all incidents')}
              onClick={() => navigate({ name: 'overview' })}
            />
          )}
          <h2>{trans.__('Kernel Doctor')}</h2>
          <IconButton
            icon={refreshIcon}
            label={trans.__('Refresh')}
            onClick={() => void feed.refresh()}
          />
        </div>
        <div className="jp-KernelDoctor-body" data-view={view.name} key={JSON.stringify(view)}>
          {this.renderView()}
        </div>
      </PanelReactContext.Provider>
    );
  }

  private renderView(): React.ReactNode {
    const { feed } = this.context;
    if (feed.availability !== 'ready') {
      return <Unavailable availability={feed.availability} />;
    }
    if (this.view.name === 'explain') {
      return <Explain />;
    }
    if (this.view.name === 'activity') {
      return <ActivityView kernelId={this.view.kernelId} asked={this.view.asked} />;
    }
    const incident = this.view.name === 'incident' && feed.find(this.view.id);
    return incident ? (
      <Detail key={incident.id} incident={incident} />
    ) : (
      <>
        <Kernels />
        <RunningTrials />
        <Incidents />
      </>
    );
  }
}
