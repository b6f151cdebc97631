import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.connector.datagen.source.GeneratorFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.flink.CatalogLoader;
import org.apache.iceberg.flink.TableLoader;
import org.apache.iceberg.flink.sink.FlinkSink;
import org.apache.iceberg.flink.sink.IcebergSink;

/**
 * Streams numbered rows into a table of a JDBC catalog. With fewer keys than rows it upserts. Each
 * mode uses another of Iceberg's two sinks. The arguments are Flink's settings and its own, as
 * name=value.
 */
public class FlinkWriter {
  record Rows(long keys) implements GeneratorFunction<Long, RowData> {
    @Override
    public RowData map(Long number) {
      long id = number % keys;
      return GenericRowData.of(
          id, StringData.fromString("r" + id % 2), StringData.fromString(number.toString()));
    }
  }

  public static void main(String[] arguments) throws Exception {
    Configuration flink = new Configuration();
    for (String argument : arguments) {
      String[] parts = argument.split("=", 2);
      flink.setString(parts[0], parts[1]);
    }
    Map<String, String> settings = flink.toMap();
    long rows = Long.parseLong(settings.get("rows"));
    long keys = Long.parseLong(settings.get("keys"));
    CatalogLoader catalog =
        CatalogLoader.custom(
            settings.get("catalog"),
            Map.of(
                "uri", settings.get("uri"),
                "warehouse", settings.get("warehouse"),
                "jdbc.schema-version", "V1"),
            new org.apache.hadoop.conf.Configuration(),
            "org.apache.iceberg.jdbc.JdbcCatalog");
    TableLoader table = TableLoader.fromCatalog(catalog, TableIdentifier.parse(settings.get("table")));

    StreamExecutionEnvironment job = StreamExecutionEnvironment.createLocalEnvironment(1, flink);
    DataGeneratorSource<RowData> source =
        new DataGeneratorSource<>(
            new Rows(keys),
            rows,
            RateLimiterStrategy.perCheckpoint(Integer.parseInt(settings.get("rows-per-checkpoint"))),
            TypeInformation.of(RowData.class));
    DataStream<RowData> stream = job.fromSource(source, WatermarkStrategy.noWatermarks(), "rows").uid("rows");
    if (keys < rows) {
      FlinkSink.forRowData(stream)
          .tableLoader(table)
          .uidPrefix("sink")
          .equalityFieldColumns(List.of("id", "region"))
          .upsert(true)
          .append();
    } else {
      IcebergSink.forRowData(stream).tableLoader(table).uidSuffix("sink").append();
    }
    job.execute();
    System.exit(0);
  }
}
