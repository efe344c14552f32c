import { URLExt } from '@jupyterlab/coreutils';
import type { ServerConnection } from '@jupyterlab/services';

import type { IncidentEvent } from './model';

const SCHEMA_ID = 'https://events.jupyter.org/kerneldoctor/incident/v1';
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 15_000;

interface Listener {
  /** The socket has opened, or an open one has closed. */
  connectionChanged(): void;
  received(event: IncidentEvent): void;
}

/**
 * Follows the server's event bus for the life of the page.
 *
 * Events are never replayed, and JupyterLab's own subscription reconnects without saying so. With
 * a socket of our own we know exactly when something may have been missed.
 */
export function subscribe(settings: ServerConnection.ISettings, listener: Listener): void {
  let url = URLExt.join(settings.wsUrl, 'api/events/subscribe');
  if (settings.appendToken && settings.token) {
    url += `?token=${encodeURIComponent(settings.token)}`;
  }
  let retry = FIRST_RETRY_MS;

  const connect = () => {
    const socket = new settings.WebSocket(url);
    let hasOpened = false;
    socket.onopen = () => {
      [retry, hasOpened] = [FIRST_RETRY_MS, true];
      listener.connectionChanged();
    };
    socket.onmessage = (message: MessageEvent<string>) => {
      const event = JSON.parse(message.data) as IncidentEvent & { schema_id: string };
      if (event.schema_id === SCHEMA_ID) {
        listener.received(event);
      }
    };
    socket.onclose = () => {
      if (hasOpened) {
        listener.connectionChanged();
      }
      window.setTimeout(connect, retry);
      retry = Math.min(2 * retry, LONGEST_RETRY_MS);
    };
  };
  connect();
}
