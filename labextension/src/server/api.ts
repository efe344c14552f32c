import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';
import type { TranslationBundle } from '@jupyterlab/translation';

import type {
  Activity,
  BegunRequests,
  Explanation,
  Incident,
  LiveKernel,
  Restored,
  Skipped,
  Status,
  Trials,
  WholeIncident
} from './model';

const LARGEST_PAGE = 1000;

/** The HTTP status behind a failure, or null if the server never answered. */
export function statusOf(error: unknown): number | null {
  return error instanceof ServerConnection.ResponseError ? error.response.status : null;
}

export type Failure = 'off' | 'denied' | 'stalled' | 'unreachable';

export function failureOf(error: unknown): Failure {
  const failures: Record<number, Failure> = { 401: 'denied', 403: 'denied', 404: 'off' };
  const status = statusOf(error) ?? 0;
  // A hub's proxy answers 503 too, for a server that is gone.
  const isOurs = status === 503 && String(error).includes('folder');
  return failures[status] ?? (isOurs ? 'stalled' : 'unreachable');
}

export function messageOf(error: unknown, trans: TranslationBundle): string {
  if (error instanceof ServerConnection.NetworkError || [502, 504].includes(statusOf(error) ?? 0)) {
    return trans.__('The server does not answer.');
  }
  return error instanceof Error ? error.message : String(error);
}

/** The server extension's REST routes. */
export class Api {
  constructor(readonly settings: ServerConnection.ISettings) {}

  status(): Promise<Status> {
    return this.json('status');
  }

  async kernels(): Promise<LiveKernel[]> {
    return (await this.status()).kernels;
  }

  async incidents(): Promise<Incident[]> {
    return (await this.json<{ incidents: Incident[] }>(`incidents?limit=${LARGEST_PAGE}`))
      .incidents;
  }

  incident(id: string): Promise<WholeIncident> {
    return this.json(routeOf(id));
  }

  change(
    id: string,
    changes: Partial<Pick<Incident, 'seen' | 'notebook' | 'in_console'>>
  ): Promise<WholeIncident> {
    return this.json(routeOf(id), { method: 'PATCH', body: JSON.stringify(changes) });
  }

  /** The server refuses while the incident's variables are kept, unless they are to go too. */
  async delete(id: string, discardVariables: boolean): Promise<void> {
    await this.request(`${routeOf(id)}?discard_variables=${discardVariables}`, {
      method: 'DELETE'
    });
  }

  async report(id: string, keepStrings = false): Promise<string> {
    return (await this.request(`${routeOf(id)}/report?keep_strings=${keepStrings}`)).text();
  }

  async script(id: string): Promise<Blob> {
    return (await this.request(`${routeOf(id)}/script`)).blob();
  }

  /** `names` are taken from the save even if they have been set since. */
  restore(id: string, names?: string[]): Promise<Restored> {
    return this.json(`${routeOf(id)}/restore`, { method: 'POST', body: JSON.stringify({ names }) });
  }

  async discard(id: string): Promise<void> {
    await this.request(`${routeOf(id)}/restore`, { method: 'DELETE' });
  }

  trials(id: string, init?: RequestInit): Promise<Trials> {
    return this.json(`${routeOf(id)}/trials`, init);
  }

  activity(kernelId: string): Promise<Activity> {
    return this.json(`kernels/${encodeURIComponent(kernelId)}/activity`);
  }

  begunRequests(kernelId: string): Promise<BegunRequests> {
    return this.json(`kernels/${encodeURIComponent(kernelId)}/requests`);
  }

  saveKernel(id: string): Promise<{ lost: Skipped[]; reset: string[] }> {
    return this.json(`kernels/${encodeURIComponent(id)}/copy`, { method: 'POST' });
  }

  restoreKernel(id: string): Promise<Restored> {
    return this.json(`kernels/${encodeURIComponent(id)}/restore`, { method: 'POST' });
  }

  async discardCopy(kernelId: string): Promise<void> {
    await this.request(`kernels/${encodeURIComponent(kernelId)}/copy`, { method: 'DELETE' });
  }

  async hasMemoryGuard(): Promise<boolean> {
    return (await this.status()).memory_guard;
  }

  async setMemoryGuard(isOn: boolean): Promise<void> {
    await this.request('settings', {
      method: 'PATCH',
      body: JSON.stringify({ memory_guard: isOn })
    });
  }

  explain(text: string): Promise<Explanation> {
    return this.json('explain', { method: 'POST', body: JSON.stringify({ text }) });
  }

  private async json<T>(route: string, init?: RequestInit): Promise<T> {
    return (await (await this.request(route, init)).json()) as T;
  }

  private async request(route: string, init: RequestInit = {}): Promise<Response> {
    const url = `${URLExt.join(this.settings.baseUrl, 'api/kerneldoctor')}/${route}`;
    const response = await ServerConnection.makeRequest(url, init, this.settings);
    if (!response.ok) {
      throw await ServerConnection.ResponseError.create(response);
    }
    return response;
  }
}

function routeOf(id: string): string {
  return `incidents/${encodeURIComponent(id)}`;
}
