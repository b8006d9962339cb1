package bench;

import com.zaxxer.hikari.HikariDataSource;
import java.text.NumberFormat;
import java.text.SimpleDateFormat;
import java.util.Locale;
import javax.sql.DataSource;
import org.springframework.batch.core.BatchStatus;
import org.springframework.batch.core.configuration.support.MapJobRegistry;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.core.job.builder.JobBuilder;
import org.springframework.batch.core.job.parameters.JobParameters;
import org.springframework.batch.core.launch.support.TaskExecutorJobOperator;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.repository.support.JdbcJobRepositoryFactoryBean;
import org.springframework.batch.core.step.Step;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.infrastructure.item.ItemReader;
import org.springframework.batch.infrastructure.item.ItemWriter;
import org.springframework.batch.infrastructure.item.database.builder.JdbcBatchItemWriterBuilder;
import org.springframework.batch.infrastructure.item.file.builder.FlatFileItemReaderBuilder;
import org.springframework.batch.infrastructure.item.file.builder.FlatFileItemWriterBuilder;
import org.springframework.batch.infrastructure.item.file.transform.DefaultFieldSetFactory;
import org.springframework.batch.infrastructure.item.file.transform.DelimitedLineTokenizer;
import org.springframework.batch.infrastructure.item.xml.builder.StaxEventItemReaderBuilder;
import org.springframework.core.io.ClassPathResource;
import org.springframework.core.io.FileSystemResource;
import org.springframework.jdbc.datasource.init.ResourceDatabasePopulator;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;

/**
 * {@code OrdersJob INPUT JDBC_URL [OUTPUT]}: one restartable chunk step, with its job repository in the database.
 *
 * <p>Without OUTPUT the rows go to the table {@code orders} there, so that they commit with their checkpoint. There is
 * no Spring Boot and no application context, whose start-up would count against Spring Batch.
 */
public final class OrdersJob {
  /** The same as batch-tui's default. */
  private static final int CHUNK_SIZE = 1000;

  private OrdersJob() {}

  public static void main(String[] args) throws Exception {
    BatchStatus status;
    try (var database = new HikariDataSource()) {
      database.setJdbcUrl(args[1]);
      database.setMaximumPoolSize(2);
      String dialect = args[1].split(":")[1];
      boolean sqlite = dialect.equals("sqlite");
      var transactions = new JdbcTransactionManager(database);
      JobRepository repository = repository(database, transactions, dialect);

      Step step = new StepBuilder("orders", repository)
          .<Order, Order>chunk(CHUNK_SIZE)
          .transactionManager(transactions)
          .reader(args[0].endsWith(".xml") ? xmlReader(args[0]) : reader(args[0]))
          .processor(Order::finish)
          .writer(args.length > 2 ? fileWriter(args[2]) : tableWriter(database, sqlite))
          .build();
      status = run(new JobBuilder("orders", repository).start(step).build(), repository);
    }
    System.exit(status == BatchStatus.COMPLETED ? 0 : 1);
  }

  private static JobRepository repository(DataSource database, PlatformTransactionManager transactions, String dialect)
      throws Exception {
    var schema = new ClassPathResource("org/springframework/batch/core/schema-" + dialect + ".sql");
    new ResourceDatabasePopulator(schema).execute(database);
    var factory = new JdbcJobRepositoryFactoryBean();
    factory.setDataSource(database);
    factory.setTransactionManager(transactions);
    factory.afterPropertiesSet();
    return factory.getObject();
  }

  private static ItemReader<Order> reader(String path) {
    // Without formats to share, every row's FieldSet would build its own.
    var tokenizer = new DelimitedLineTokenizer();
    tokenizer.setFieldSetFactory(
        new DefaultFieldSetFactory(new SimpleDateFormat("yyyy-MM-dd"), NumberFormat.getInstance(Locale.US)));
    return new FlatFileItemReaderBuilder<Order>()
        .name("input")
        .resource(new FileSystemResource(path))
        .linesToSkip(1)
        .lineTokenizer(tokenizer)
        .fieldSetMapper(Order::read)
        .build();
  }

  private static ItemReader<Order> xmlReader(String path) {
    return new StaxEventItemReaderBuilder<Order>()
        .name("input")
        .resource(new FileSystemResource(path))
        .addFragmentRootElements("order")
        .unmarshaller(new OrderUnmarshaller())
        .build();
  }

  private static ItemWriter<Order> fileWriter(String path) {
    return new FlatFileItemWriterBuilder<Order>()
        .name("output")
        .resource(new FileSystemResource(path))
        .headerCallback(out -> out.write(Order.HEADER))
        .lineAggregator(Order::toLine)
        .build();
  }

  private static ItemWriter<Order> tableWriter(DataSource database, boolean sqlite) {
    return new JdbcBatchItemWriterBuilder<Order>()
        .dataSource(database)
        .sql("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")
        .itemPreparedStatementSetter(sqlite ? Order::bindForSqlite : Order::bindForServer)
        .assertUpdates(false)
        .build();
  }

  private static BatchStatus run(Job job, JobRepository repository) throws Exception {
    var operator = new TaskExecutorJobOperator();
    operator.setJobRepository(repository);
    operator.setJobRegistry(new MapJobRegistry());
    operator.afterPropertiesSet();
    return operator.start(job, new JobParameters()).getStatus();
  }
}
