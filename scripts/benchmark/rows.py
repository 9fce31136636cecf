"""This module lists the rows. Each row is one kind of work, done by every contestant."""
from dataclasses import dataclass, replace
from typing import Protocol

from .accuracy import AccuracyRow
from .balancing import BalancingRow, PickCostRow
from .builds import THIS, THIS_BUILD
from .caching import CacheMemoryRow, HitRatioRow, PurgeRow
from .comparisons import CpuRow, LatencyRow, LogCostRow, MemoryRow, other_builds, turns
from .discovery import DnsRow
from .disk_cache import DiskHitRatioRow, DiskHitRow, DiskStartRow
from .h2load import H2load
from .isolation import ISOLATION_ROWS
from .load import Params, Handshakes, Requests, Results
from .origin import PHP_CHILDREN, REWRITTEN, Origin, object_path
from .overload import OVERLOAD_ROWS
from .scale import ScaleRow
from .search import SearchRow
from .servers import NGINXES, ONE_WORKER, WITHOUT_FEATURE, Job, evenkeel, h2o, haproxy, varnish
from .sign_in import COOKIE, PASSWORD, TOKEN
from .testbed import Server, Testbed, new_testbed
from .uneven import Workload
from .upload import UploadRow


class Row(Protocol):
    @property
    def unit(self) -> str: ...

    def run(self, testbed: Testbed, params: Params) -> Results: ...


@dataclass(frozen=True)
class EachBuild:
    """This wraps a row that measures one build at a time. To compare builds, it divides the rounds
    among up to `runs` runs of each build, and interleaves those."""
    row: Row
    runs: int = 1

    @property
    def unit(self) -> str:
        return self.row.unit

    def run(self, testbed: Testbed, params: Params) -> Results:
        if not params.other:
            return self.row.run(testbed, params)
        runs = min(self.runs, params.rounds)
        share = replace(params, rounds=params.rounds // runs, seconds=params.seconds / runs)
        builds = [THIS_BUILD, *other_builds(params)]
        results: dict[str, Results] = {build.name: {} for build in builds}
        for build in turns(builds, runs):
            is_this = build is THIS_BUILD
            with new_testbed(build) as own:
                found = self.row.run(own, replace(share, has_peers=params.has_peers and is_this))
            for name, result in found.items():
                if is_this or name.startswith(THIS):
                    merged = results[build.name].setdefault(name.replace(THIS, build.name),
                                                            replace(result, costs=[]))
                    merged.costs += result.costs
        return {name: result for each in results.values() for name, result in each.items()}


def without_feature(testbed: Testbed, job: Job, origin: Origin) -> Server:
    plain = replace(job, rate=0, applications=0, is_traced=False, auth="")
    server = evenkeel(testbed, plain, origin)
    server.name, server.lacks_feature = WITHOUT_FEATURE, True
    return server


def one_worker(testbed: Testbed, job: Job, origin: Origin) -> Server:
    server = evenkeel(testbed, replace(job, workers=1), origin)
    server.name = ONE_WORKER
    return server


def kept_alive(name: str, row: CpuRow) -> dict[str, Row]:
    """The result has the row, the same with 5,000 clients, and its latency at a fixed rate."""
    return {name: row,
            f"{name}-5000": replace(row, job=replace(row.job, many_clients=True)),
            f"{name}-latency": LatencyRow(row.work, row.job, row.peers)}


NEW_CONNECTIONS = Requests(headers=("Connection: close",))
BULK = Requests("/bulk", connections=4, per_gigabyte=True)
MEGABYTE = Requests("/megabyte", connections=16, per_gigabyte=True)
HTTP = Job(is_http=True)
FILES = replace(HTTP, serves_files=True)
HTTPS = replace(HTTP, is_tls=True)
CACHING = replace(HTTP, cache_mib=256)
CACHES = (haproxy, *NGINXES, varnish)
BROWSER_HEADERS = tuple(f"{name}: {value}" for name, value in {
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) "
                  "Chrome/130.0.0.0 Safari/537.36",
    "Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,*/*;q=0.8",
    "Accept-Encoding": "gzip, deflate, br, zstd",
    "Accept-Language": "en-GB,en;q=0.9",
    "Referer": "https://www.example.com/products/category/item?ref=search",
    "Sec-Ch-Ua": '"Chromium";v="130", "Not?A_Brand";v="99"',
    "Sec-Ch-Ua-Mobile": "?0",
    "Sec-Ch-Ua-Platform": '"Linux"',
    "Sec-Fetch-Dest": "document",
    "Sec-Fetch-Mode": "navigate",
    "Sec-Fetch-Site": "same-origin",
    "Upgrade-Insecure-Requests": "1",
    "Cookie": "; ".join(f"cookie{n}={'v' * 40}" for n in range(8)),
}.items())
TEMPLATED_LOG = CpuRow(Requests(headers=BROWSER_HEADERS),
                       replace(HTTP, is_logged=True, has_log_template=True), peers=NGINXES)

ROWS: dict[str, Row] = {
    **kept_alive("tcp-kept-alive", CpuRow(Requests())),
    "tcp-new-connection": CpuRow(NEW_CONNECTIONS),
    "tcp-bulk": CpuRow(BULK, Job(is_bulk=True)),
    "tcp-bulk-without-root": CpuRow(BULK, Job(is_bulk=True), without_root=True),
    "tcp-two-workers": CpuRow(Requests(), Job(workers=2)),
    "tcp-idle": MemoryRow(),
    **kept_alive("http-kept-alive", CpuRow(Requests(), HTTP)),
    "http-new-connection": CpuRow(NEW_CONNECTIONS, HTTP),
    "http-browser-headers": CpuRow(Requests(headers=BROWSER_HEADERS), HTTP),
    "http-1000-routes": CpuRow(Requests("/area-999/small"), replace(HTTP, routes=1000)),
    "http-megabyte": CpuRow(MEGABYTE, replace(HTTP, is_bulk=True)),
    "http-access-log": CpuRow(Requests(), replace(HTTP, is_logged=True)),
    "http-templated-log": TEMPLATED_LOG,
    "templated-log-line": LogCostRow(TEMPLATED_LOG),
    "http-tracing": CpuRow(Requests(), replace(HTTP, is_traced=True), peers=(without_feature,)),
    "http-two-workers": CpuRow(Requests(), replace(HTTP, workers=2), peers=(one_worker,)),
    "http-idle": MemoryRow(HTTP),
    "http-rewrite": CpuRow(Requests(REWRITTEN), replace(HTTP, rewrites=True),
                           peers=(haproxy, *NGINXES)),
    "file-1kb": CpuRow(Requests("/kilobyte"), FILES, peers=(*NGINXES, h2o)),
    "file-megabyte": CpuRow(MEGABYTE, replace(FILES, is_bulk=True), peers=(*NGINXES, h2o)),
    "file-bulk": CpuRow(BULK, replace(FILES, is_bulk=True), peers=(*NGINXES, h2o)),
    "fastcgi": CpuRow(Requests("/page.php", connections=PHP_CHILDREN // 2),
                      replace(HTTP, is_fastcgi=True), peers=(*NGINXES, haproxy)),
    "buffered-upload": EachBuild(UploadRow()),
    **kept_alive("https-kept-alive", CpuRow(Requests(), HTTPS)),
    "https-handshake": CpuRow(NEW_CONNECTIONS, HTTPS, load=Handshakes),
    "https-idle": MemoryRow(HTTPS),
    **kept_alive("http2", CpuRow(Requests(connections=16, streams=8),
                                 replace(HTTPS, is_http2=True), load=H2load)),
    "auth-basic": CpuRow(Requests(headers=(PASSWORD,)), replace(HTTP, auth="basic"),
                         peers=(without_feature,)),
    "auth-jwt": CpuRow(Requests(headers=(TOKEN,)), replace(HTTP, auth="jwt"),
                       peers=(without_feature,)),
    "auth-forward": CpuRow(Requests(headers=(COOKIE,)), replace(HTTP, auth="forward"),
                           peers=NGINXES),
    "limit-per-client": CpuRow(Requests(), replace(HTTP, rate=10 ** 9), peers=(without_feature,)),
    "limit-refusal": CpuRow(Requests(are_refused=True), replace(HTTP, rate=1), peers=NGINXES),
    "limit-applications": CpuRow(Requests("/area-999/small", headers=("X-API-Key: key-500",)),
                                 replace(HTTP, applications=1000), peers=(without_feature,)),
    "limit-accuracy": EachBuild(AccuracyRow()),
    "limit-accuracy-shared": EachBuild(AccuracyRow(is_shared=True)),
    "balance-one-slow": EachBuild(BalancingRow(Workload(has_slow=True))),
    "balance-exponential": EachBuild(BalancingRow(Workload(has_slow=True, is_exponential=True))),
    "balance-one-slot": EachBuild(BalancingRow(Workload(has_slow=True, slots=1), at_once=4)),
    "balance-one-failing": EachBuild(BalancingRow(Workload(has_failing=True), "% failed")),
    "balance-equal": EachBuild(BalancingRow(Workload())),
    **{name: EachBuild(row) for name, row in (OVERLOAD_ROWS | ISOLATION_ROWS).items()},
    "pick-cost": EachBuild(PickCostRow(), runs=10),
    "many-backends": EachBuild(ScaleRow(), runs=10),
    "dns-change": EachBuild(DnsRow()),
    **kept_alive("cache-hit-1kb", CpuRow(Requests(object_path(1024)), CACHING, peers=CACHES)),
    "cache-hit-100kb": CpuRow(Requests(object_path(102400)), replace(CACHING, is_bulk=True),
                              peers=CACHES),
    "cache-hit-ratio": EachBuild(HitRatioRow()),
    "cache-purge": EachBuild(PurgeRow()),
    "cache-memory": EachBuild(CacheMemoryRow(), runs=10),
    "cache-disk-hit-100kb": DiskHitRow(),
    "cache-disk-ratio-whole": EachBuild(DiskHitRatioRow(disk_per_size=16)),
    "cache-disk-ratio-part": EachBuild(DiskHitRatioRow(disk_per_size=4)),
    "cache-disk-million": EachBuild(DiskStartRow()),
    "search": EachBuild(SearchRow()),
    "search-chinese": EachBuild(SearchRow(is_chinese=True)),
}
